parameters:
  reason: { description: Why Puppet is disabled. The reason is shown with each node. }
  owner: { description: A person or a team. Enabling Puppet early requires the same owner. }
  duration: { default: 4h, description: "Puppet is enabled again after this time, of up to 7 days." }
steps:
  disable:
    nodes: name ~ "."
    do: { disable: "{{ parameters.reason }}", owner: "{{ parameters.owner }}" }
