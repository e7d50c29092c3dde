# Runs launcher.c on four pods. The headless Service gives each a name, such as sum-0.sum.
#
#   kubectl create secret generic sum --from-literal=secret=$(openssl rand -hex 32)
apiVersion: v1
kind: Service
metadata:
  name: sum
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: sum
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sum
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  template:
    spec:
      subdomain: sum
      restartPolicy: Never
      containers:
        - name: rank
          image: your-image
          command: [./launcher]
          env:
            - name: WORLD_SIZE
              value: "4"
            - name: PLAIT_SECRET
              valueFrom:
                secretKeyRef: {name: sum, key: secret}
