parameters:
  security: { type: boolean, default: false, description: Install only security updates. }
  packages: { default: "", description: "Update only these packages, such as openssl, libssl*. If empty, all are updated." }
  exclude: { default: "", description: "Do not update these packages, such as linux-*, mariadb*." }
  reboot: { choices: [if_needed, always, never], default: if_needed }
  batch: { default: "1, 10%, 50%", description: "The sizes of each role’s waves. The first wave is the canaries, and the last size repeats." }
  soak: { default: 10m, description: How long the nodes must stay healthy after each wave. 0 turns the soak off. }
  tolerate: { default: "0", description: "How many nodes may fail before no more are started, such as 2 or 1%." }
  timeout: { default: 1h, description: "The time limit for each node, including its reboot." }
  window: { default: "", description: "Start nodes only in these hours, such as sat 22:00-04:00 Europe/Berlin." }
  approval: { type: boolean, default: false, description: A second person must approve the patching first. }
  drain: { default: "", description: A task that takes a node out of service first. }
  check: { default: "", description: "A task, or a URL that the node requests, which must pass after the reboot." }
  undrain: { default: "", description: A task that puts a node back into service last. }
steps:
  patch:
    nodes: name ~ "."
    per: role
    do: [patch, { reboot: { if_needed: true } }]
