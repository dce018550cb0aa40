parameters:
  command: { description: "A shell command, or a script that starts with #!. It runs as the agent’s user." }
  with: { type: any, default: "", description: 'Variables for the command, as a JSON object such as {"version": "1.2"}.' }
  batch: { default: 100%, description: "How many nodes run at a time, such as 5 or 10%. A list such as 1, 10% gives growing waves." }
  tolerate: { default: "0", description: "How many nodes may fail before no more are started, such as 2 or 10%." }
  timeout: { default: 10m, description: How long the job may run on each node before it is stopped. }
  trust_claims: { type: boolean, default: false, description: Also send secrets to nodes that match only by their own facts. }
steps:
  command: { nodes: name ~ ".", do: { command: uptime } }
