rules:
  - name: guest network
    action: reject
    networks: [192.0.2.0/24]

  - name: databases
    action: hold
    names: ["pg*"]

  - name: build farm
    action: sign
    names: ["ci-*.sample.test"]
    networks: [10.40.0.0/16]
    role: worker
