steps:
  converge: { nodes: name ~ ".", do: converge }
