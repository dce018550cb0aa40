# Each machine is an agent on this computer.
role: web
provider: local
min: 1
max: 4
wanted: 2
rules:
  # The demo posts a made-up number of requests, which stays between these thresholds.
  - { metric: requests, above: 80, below: 20, window: 20s, cooldown: 30s }
ready: { service: nginx }
drain: [{ task: drain }]
