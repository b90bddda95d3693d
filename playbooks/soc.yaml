# Follows a published guide, "Guide to Using GPUs & PyTorch on SOC Compute Cluster". It was not tried on the live site.
description: National University of Singapore, School of Computing
try_direct: true
scheduler: ssh
ask:
  host: a node that the login banner does not list as reserved, as NODE.comp.nus.edu.sg
  user: your SoC user name
  via: Sunfire's address (press Enter if you use the SoC network or its VPN)
hints:
  lookup: off the SoC network, connect to the SoC VPN or go through Sunfire
  tcp: off the SoC network, connect to the SoC VPN or go through Sunfire
  login: activate "SoC Compute Cluster" in your SoC account
