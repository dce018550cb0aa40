parameters:
  environment: { description: The Puppet environment of the branch to roll out. }
  batch: { default: "1, 10%, 50%", description: "The sizes of the waves. The first wave is the canaries, and the last size repeats." }
  soak: { default: 10m, description: How long the nodes must stay healthy after each wave. }
  tolerate: { default: "0", description: "How many nodes may fail before no more are started, such as 2 or 1%." }
  timeout: { default: 2h, description: How long each node has for its run. A node with no agent runs by its own schedule. }
  roll_back: { type: boolean, default: true, description: "After a failure, unpin the nodes and run Puppet in their own environment again." }
steps:
  waves:
    nodes: not tool = "chef"
    batch: [1, 10%, 50%]
    soak: 10m
    timeout: 2h
    do:
      - pin: { environment: "{{ parameters.environment }}" }
      - converge
  merge:
    after: [waves]
    approval: Merge and deploy the branch. Once the change has reached the nodes’ own environment, they are unpinned. If you refuse, the rollout fails, and by default the nodes are rolled back.
    or_merged: true
  unpin:
    after: [merge]
    when: always
    touched_by: waves
    do: unpin
  roll-back:
    after: [unpin]
    when: failure
    touched_by: waves
    tolerate: 100%
    timeout: 2h
    do: converge
