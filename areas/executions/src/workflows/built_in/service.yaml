parameters:
  service: { description: "The service’s name, such as nginx." }
  action: { choices: [restart, reload, start, stop] }
  batch: { default: 100%, description: "How many nodes run at a time, such as 5 or 10%. A list such as 1, 10% gives growing waves." }
  tolerate: { default: "0", description: "How many nodes may fail before no more are started, such as 2 or 10%." }
  timeout: { default: 10m, description: How long the job may run on each node before it is stopped. }
steps:
  service: { nodes: name ~ ".", do: { service: "{{ parameters.service }}", action: restart } }
