# After a Git push, deploys the branch on every compiler and then computes its impact.
name: impact-on-push
overlap: queue
parameters:
  environment: { default: production, description: A push gives the environment of its branch. }
triggers:
  - event: code.pushed
steps:
  deploy:
    nodes: role = "compiler"
    do:
      command: r10k deploy environment "$environment" --modules
      with: { environment: "{{ parameters.environment }}" }
  impact:
    after: [deploy]
    nodes: name = "puppet1.example.com"
    timeout: 1h
    do:
      # The file exports THENWARD_SERVER and THENWARD_TOKEN. The step fails if a node does not compile.
      command: . /etc/thenward/impact.env && thenward impact "$environment"
      with: { environment: "{{ parameters.environment }}" }
