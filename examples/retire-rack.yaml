name: retire-rack
description: Stop a rack from the outside in, decommission it, and tell the load balancers and monitoring.
parameters:
  rack: {}
steps:
  tomcat:
    nodes: role = "tomcat" and facts.rack = {{ parameters.rack }}
    allow_empty: true
    do: [{ task: drain }, { disable: Being retired }, { service: tomcat10, action: stop }]
  mysql:
    after: [tomcat]
    nodes: role = "mysql" and facts.rack = {{ parameters.rack }}
    allow_empty: true
    do: [{ disable: Being retired }, { service: mariadb, action: stop }]
  decommission:
    after: [mysql]
    decommission: facts.rack = {{ parameters.rack }}
    at_most: 100
  front:
    after: [decommission]
    nodes: role in ["haproxy", "monitor"]
    do: converge
