parameters:
  reason: { description: Shown with each node. Puppet is enabled again after 4 hours. }
  owner: { description: A person or a team. Enabling it sooner asks for this. }
steps:
  disable:
    nodes: name ~ "."
    do: { disable: "{{ parameters.reason }}", owner: "{{ parameters.owner }}", for: 4h }
