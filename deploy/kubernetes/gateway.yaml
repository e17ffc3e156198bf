apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: gateway}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # a service named berth would set BERTH_ variables
      terminationGracePeriodSeconds: 60 # the sleep, and timeouts.drain
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: gateway}
      containers:
        - name: berth
          image: berth
          args: [serve, --config, /etc/berth/berth.yaml]
          env:
            - name: BERTH_KEY # for `kubectl exec ... berth ps`
              valueFrom:
                secretKeyRef: {name: berth-keys, key: admin}
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
            - {name: metrics, containerPort: 8002}
            - {name: cluster, containerPort: 8003}
          # Neither probe depends on etcd or the leader, so their absence takes no gateway out of service.
          startupProbe:
            httpGet: {path: /v2/health/live, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 2
          lifecycle:
            preStop: # until the service has stopped sending it requests
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: "1", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/berth, readOnly: true}
            - {name: keys, mountPath: /etc/berth-keys, readOnly: true}
            - {name: models, mountPath: /models, readOnly: true}
            - {name: home, mountPath: /var/lib/berth}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: berth}}
        - {name: keys, secret: {secretName: berth-keys}}
        - {name: models, persistentVolumeClaim: {claimName: berth-models, readOnly: true}}
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: berth
spec:
  selector: {app.kubernetes.io/name: berth, app.kubernetes.io/component: gateway}
  ports:
    - {name: http, port: 8000, targetPort: http}
    - {name: grpc, port: 8001, targetPort: grpc, appProtocol: grpc}
    - {name: metrics, port: 8002, targetPort: metrics}
---
# A gateway is not ready until an agent has joined, so agents come in through a service that does not wait for that.
apiVersion: v1
kind: Service
metadata:
  name: berth-join
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: berth, app.kubernetes.io/component: gateway}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: berth
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: gateway}
