# Breakwater beside an agent. The Secret "breakwater" holds openai, anthropic and admin-token.
apiVersion: v1
kind: ConfigMap
metadata:
  name: breakwater
data:
  breakwater.yaml: |
    workers: 1
    limits: {memory: 256MiB}
    # Probes and scrapes come from outside the pod.
    admin:
      listen: 0.0.0.0:8401
      token: ${BREAKWATER_ADMIN_TOKEN}
    upstreams:
      openai:
        key_file: keys/openai
      anthropic:
        key_file: keys/anthropic
    routes:
      - path: /v1
        to: [openai, {upstream: anthropic, model: claude-sonnet-5}]
---
apiVersion: v1
kind: Pod
metadata:
  name: agent
spec:
  terminationGracePeriodSeconds: 60
  containers:
    - name: agent
      image: your-agent
      env:
        - {name: OPENAI_BASE_URL, value: "http://127.0.0.1:8400/v1"}
        - {name: OPENAI_API_KEY, value: unused}
  initContainers:
    - name: breakwater
      image: breakwater
      restartPolicy: Always
      env:
        - name: BREAKWATER_ADMIN_TOKEN
          valueFrom:
            secretKeyRef: {name: breakwater, key: admin-token}
      startupProbe:
        httpGet: {path: /readyz, port: 8401}
        periodSeconds: 1
        failureThreshold: 30
      livenessProbe:
        httpGet: {path: /healthz, port: 8401}
      resources:
        limits: {memory: 512Mi}
      securityContext:
        runAsNonRoot: true
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: config, mountPath: /etc/breakwater, readOnly: true}
        - {name: state, mountPath: /var/lib/breakwater}
  volumes:
    - name: config
      projected:
        sources:
          - configMap: {name: breakwater}
          - secret:
              name: breakwater
              items:
                - {key: openai, path: keys/openai}
                - {key: anthropic, path: keys/anthropic}
    - name: state
      emptyDir: {}
