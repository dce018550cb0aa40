name: web-stack
description: MySQL, then Tomcat a quarter at a time with MySQL's address, then HAProxy.
overlap: queue
parameters:
  db_password:
    type: secret
steps:
  mysql:
    nodes: role = "mysql"
    do: converge
    ready: { tcp: 3306 }
    stop: { service: mariadb, action: stop }
  tomcat:
    after: [mysql]
    nodes: role = "tomcat"
    batch: 25%
    timeout: 10m
    do:
      - task: datasource
        with:
          host: "{{ steps.mysql.facts.networking.hostname }}"
          password: "{{ parameters.db_password }}"
      - converge
    ready: { http: "http://localhost:8080/healthz", body: ok, passes: 2 }
    stop: { service: tomcat10, action: stop }
  haproxy:
    after: [tomcat]
    nodes: role = "haproxy"
    do: converge
    ready: { service: haproxy }
    stop: { service: haproxy, action: stop }
