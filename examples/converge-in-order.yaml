name: converge-in-order
description: Converge the tiers from the bottom up. Start it on only the nodes that an incident touched.
steps:
  mysql: { nodes: role = "mysql", do: converge }
  tomcat: { after: [mysql], nodes: role = "tomcat", batch: 25%, do: converge }
  haproxy: { after: [tomcat], nodes: role = "haproxy", do: converge }
