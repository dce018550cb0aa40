name: rolling-patch
description: Patch and reboot one role, rack by rack, never taking the last healthy node of a rack.
overlap: refuse
parameters:
  role:
    default: tomcat
  packages:
    default: "*"
    description: The packages to update, such as openssl, libssl*.
steps:
  go-ahead:
    approval: Patch and reboot these nodes?
    # second_person: true
  patch:
    after: [go-ahead]
    nodes: role = {{ parameters.role }}
    batch: [1, 10%, 50%] # a canary first
    per: facts.rack
    min_healthy: 1
    tolerate: 1
    # window: sat 22:00-04:00 Europe/Berlin
    do:
      - disable: Patching
        for: 4h
      - task: drain
      - patch: { packages: "{{ parameters.packages }}" }
      - reboot: { if_needed: true }
      - enable
      - converge
      - ready: { service: tomcat10 }
      - task: undrain
  # After a failure or a cancel too. It lifts only what this execution disabled.
  enable:
    after: [patch]
    when: always
    nodes: role = {{ parameters.role }} and presence = "online"
    allow_empty: true
    do: enable
