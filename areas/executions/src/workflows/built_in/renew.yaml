steps:
  renew: { nodes: name ~ ".", batch: 10%, do: renew }
