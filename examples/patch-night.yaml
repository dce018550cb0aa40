name: patch-night
description: Patch whatever has updates pending. Canaries first, then MySQL with its primary last, then Tomcat by rack.
overlap: refuse
parameters:
  canaries:
    type: list
    description: One node of each role.
steps:
  go-ahead:
    approval: Patch and reboot these nodes?
    second_person: true
  canaries:
    after: [go-ahead]
    nodes: name in {{ parameters.canaries }}
    window: &window 22:00-02:00 Europe/Berlin
    do: &patch
      - task: drain
      - disable: Patch night
        for: 4h
      - patch
      - reboot: { if_needed: true }
      - enable
      - converge
      - ready: { task: health }
      - task: undrain
  mysql:
    after: [canaries]
    nodes: role = "mysql" and updates > 0 and not name in {{ parameters.canaries }}
    order: facts.is_primary # replicas first
    batch: 1
    window: *window
    do: *patch
  tomcat:
    after: [mysql]
    nodes: role = "tomcat" and updates > 0 and not name in {{ parameters.canaries }}
    per: facts.rack
    batch: 10%
    min_healthy: 80%
    tolerate: 1 # the second failure stops it
    window: *window
    do: *patch
  # After a failure or a cancel too. It lifts only what this execution disabled.
  enable:
    after: [tomcat]
    when: always
    nodes: role in ["mysql", "tomcat"] and presence = "online"
    do: enable
