name: tomcat-after-mysql
description: Converge the databases, wait until they answer, then converge Tomcat.
steps:
  mysql:
    nodes: role = "mysql"
    do: converge
    ready: { tcp: 3306 }
  tomcat:
    after: [mysql]
    nodes: role = "tomcat"
    do: converge
    ready: { http: "http://localhost:8080/" }
