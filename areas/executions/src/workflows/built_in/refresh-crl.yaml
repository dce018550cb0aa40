steps:
  refresh-crl: { nodes: name ~ ".", do: refresh-crl }
