name: tomcat-after-mysql
description: Databases and caches first, then Tomcat in halves, then the load balancers.
steps:
  mysql:
    nodes: role = "mysql"
    do: converge
    ready: { task: answers } # on real machines: { tcp: 3306 }
    stop: [{ service: mysql, action: stop }, { gone: { service: mysql } }]
  redis:
    nodes: role = "redis"
    do: converge
  tomcat:
    after: [mysql, redis]
    nodes: role = "tomcat"
    batch: 50%
    do:
      - task: drain
        with: { pool: web }
      - converge
      - task: undrain
    ready: { task: answers }
    stop: [{ service: tomcat, action: stop }, { gone: { service: tomcat } }]
  haproxy:
    after: [tomcat]
    nodes: role = "haproxy"
    do: converge
  nagios:
    after: [tomcat]
    nodes: role = "nagios"
    do: converge
