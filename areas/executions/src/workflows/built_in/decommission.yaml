steps:
  decommission: { decommission: name ~ ".", at_most: 1000 }
