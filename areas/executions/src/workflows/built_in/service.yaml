parameters:
  service: { description: "The service’s name, such as nginx." }
  action: { choices: [restart, reload, start, stop] }
  batch: { default: 100%, description: "How many nodes run at a time, such as 5 or 10%. Waves may grow, as in 1, 10%." }
  tolerate: { default: "0", description: "How many nodes may fail before no more are started, such as 2 or 10%." }
  timeout: { default: 10m, description: The time after which it is stopped on a node. }
steps:
  service: { nodes: name ~ ".", do: { service: "{{ parameters.service }}", action: restart } }
