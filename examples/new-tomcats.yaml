name: new-tomcats
description: Give new Tomcat nodes their first run, once MySQL is healthy.
steps:
  mysql:
    nodes: role = "mysql"
    ready: { service: mariadb }
  tomcat:
    after: [mysql]
    nodes: name in {{ parameters.nodes }}
    tolerate: 100%
    do: converge
    ready: { service: tomcat10 }
triggers:
  - event: node.online
    nodes: role = "tomcat" and state = "new"
