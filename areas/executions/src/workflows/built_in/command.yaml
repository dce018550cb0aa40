parameters:
  command: { description: "A shell command, or a script that starts with #!. It runs as the agent’s user." }
  with: { type: any, default: "", description: 'Variables for it, as a JSON object such as {"version": "1.2"}.' }
  batch: { default: 100%, description: "How many nodes run at a time, such as 5 or 10%. Waves may grow, as in 1, 10%." }
  tolerate: { default: "0", description: "How many nodes may fail before no more are started, such as 2 or 10%." }
  timeout: { default: 10m, description: The time after which it is stopped on a node. }
  trust_claims: { type: boolean, default: false, description: Send secrets to nodes that only their own facts select. }
steps:
  command: { nodes: name ~ ".", do: { command: uptime } }
