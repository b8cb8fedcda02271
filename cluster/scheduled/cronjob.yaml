# kubectl apply -f cluster/scheduled/cronjob.yaml
# A run every night in one pod, with its data, cache and results on S3. It needs an image in which
# `pip install '.[s3]'` was run, and a secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: pipeline
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      podFailurePolicy:
        rules:
          - action: FailJob  # bad input, which no further try would cure
            onExitCodes: {operator: In, values: [2]}
          - action: Ignore  # an eviction does not count as a try
            onPodConditions: [{type: DisruptionTarget, status: "True"}]
      template:
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 60
          containers:
            - name: run
              image: random-feature-pipeline:0.1.0
              command: [python, -m, pipeline.run]
              args:
                - fit
                - --data=s3://my-bucket/table
                - --cache-dir=s3://my-bucket/cache
                - --out=s3://my-bucket/results/$(JOB).zarr
              env:
                # Each night's job has its own name, which its pods share. So a new pod continues.
                - name: JOB
                  valueFrom:
                    fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}
              envFrom:
                - secretRef: {name: pipeline-s3}
              resources:
                limits: {cpu: "4", memory: 8Gi}
