# To see it heal, make the file "stopped-nginx" in a machine's folder, under demo-fleet in the demo's data.
nodes: role = "web"
check: { service: nginx }
interval: 3s
heal:
  ladder: [{ restart: nginx }, converge, replace]
