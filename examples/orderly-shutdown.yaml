name: orderly-shutdown
description: Stop the stack from the outside in, with Puppet kept from starting it again.
steps:
  hold-puppet:
    nodes: role in ["haproxy", "tomcat", "mysql"]
    do: { disable: Planned shutdown, owner: shutdown, for: 12h }
  haproxy:
    after: [hold-puppet]
    nodes: role = "haproxy"
    do:
      - { service: haproxy, action: stop }
      - gone: { service: haproxy }
  let-requests-finish:
    after: [haproxy]
    wait: 30s
  tomcat:
    after: [let-requests-finish]
    nodes: role = "tomcat"
    do:
      - { service: tomcat10, action: stop }
      - gone: { http: "http://localhost:8080/healthz" }
  mysql:
    after: [tomcat]
    nodes: role = "mysql"
    order: facts.is_primary # replicas first
    batch: 1
    do:
      - { service: mariadb, action: stop }
      - gone: { tcp: 3306, passes: 3 }
