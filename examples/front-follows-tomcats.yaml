name: front-follows-tomcats
description: Run HAProxy and monitoring once for a batch of new Tomcat nodes, and once more for its stragglers.
steps:
  front:
    nodes: role in ["haproxy", "monitor"]
    do: converge
triggers:
  - event: node.joined
    nodes: role = "tomcat"
    quorum: 36
    deadline: 15m
