"""Playbooks, project files and requirement lists: read as people type them, checked before any use."""
