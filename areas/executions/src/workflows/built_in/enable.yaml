parameters:
  owner: { description: Only what this owner disabled is enabled. }
steps:
  enable:
    nodes: name ~ "."
    do: { enable: "{{ parameters.owner }}" }
