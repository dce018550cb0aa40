steps:
  unpin: { nodes: name ~ ".", do: unpin }
