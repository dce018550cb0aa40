name: stack-from-nothing
description: From no machines to MySQL, then Tomcat, then a load balancer. Run again, it makes only what is missing.
parameters:
  provider: { default: east }
steps:
  mysql-machine: { provision: "{{ parameters.provider }}", role: mysql, total: 1 }
  tomcat-machine: { provision: "{{ parameters.provider }}", role: tomcat, total: 1 }
  lb-machine: { provision: "{{ parameters.provider }}", role: lb, total: 1 }
  mysql:
    after: [mysql-machine]
    nodes: role = "mysql"
    do: converge
    ready: { tcp: 3306 }
  tomcat:
    after: [mysql, tomcat-machine]
    nodes: role = "tomcat"
    do: converge
    ready: { http: "http://localhost:8080/" }
  lb:
    after: [tomcat, lb-machine]
    nodes: role = "lb"
    do: converge
    ready: { http: "http://localhost/" }
