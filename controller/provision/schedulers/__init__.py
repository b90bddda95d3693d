"""The only code that knows a scheduler. The rest sees `base.Scheduler`, and what users type through `syntax`."""
