parameters:
  owner: { description: Puppet is enabled only where this owner disabled it. }
steps:
  enable:
    nodes: name ~ "."
    do: { enable: "{{ parameters.owner }}" }
