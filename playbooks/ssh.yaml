description: Any GPU machine that you reach by SSH and that has no scheduler.
scheduler: ssh
ask:
  host: the machine
  user: your user name there
  via: the bastion, if there is one (else press Enter)
