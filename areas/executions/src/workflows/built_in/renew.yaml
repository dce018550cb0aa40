steps:
  # A node is done only once it has run with its new certificate.
  renew: { nodes: name ~ ".", batch: 10%, do: [renew, converge] }
