parameters:
  reason: { description: Shown with each node. }
  owner: { description: A person or a team. Enabling it sooner asks for this. }
  duration: { default: 4h, description: "Puppet is enabled again after this time, of up to 7 days." }
steps:
  disable:
    nodes: name ~ "."
    do: { disable: "{{ parameters.reason }}", owner: "{{ parameters.owner }}" }
