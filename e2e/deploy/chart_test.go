package deploy

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/testkit"
)

const (
	chart     = "deploy/helm/indexerd"
	namespace = "chain"
)

// serviceMonitors stands in for the Prometheus Operator's definition, and checks no fields.
const serviceMonitors = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: servicemonitors.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: ServiceMonitor, plural: servicemonitors}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

const cloudValues = `
serviceAccount: {create: true, annotations: {cloud/role: indexer}}
sidecars:
  - {name: proxy, image: proxy, volumeMounts: [{name: sockets, mountPath: /sockets}]}
  - {name: plugin, image: plugin, securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: false, capabilities: {drop: [ALL]}}}
extraVolumes: [{name: sockets, emptyDir: {}}]
extraVolumeMounts: [{name: sockets, mountPath: /sockets}]
`

func TestChartNamesWhatIsMissing(t *testing.T) {
	for given, want := range map[string]string{"config=x": "database.secretName is required", "database.secretName=db": "config is required"} {
		if output, err := testkit.TryTool(t, "", "helm", "template", chart, "--set", given); err == nil || !strings.Contains(output, want) {
			t.Errorf("with only %s: %s", given, output)
		}
	}
}

func TestChartInstallsUnderRestrictedPodSecurity(t *testing.T) {
	c := startCluster(t)
	c.kubectl("", "create", "namespace", namespace)
	c.kubectl("", "label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
	c.kubectl("", "create", "serviceaccount", "default")
	c.kubectl(serviceMonitors, "apply", "-f", "-")
	// `kubectl wait` fails if the definition has no conditions yet.
	testkit.Eventually(t, "the server to know ServiceMonitors", func() bool {
		_, err := testkit.TryTool(t, "", "kubectl", c.with("get", "servicemonitors")...)
		return err == nil
	})
	if output, err := testkit.TryTool(t, "", "kubectl", c.with("run", "careless", "--image", "indexerd")...); err == nil || !strings.Contains(output, "restricted") {
		t.Fatalf("the namespace admits a pod with no security context: %s", output)
	}

	const config = "# café {{ .Values }}\r\nsources:\r\n  main: {type: evm, url: \"${NODE_URL}\"}\r\n"
	install := []string{"upgrade", "--install", "indexerd", chart, "--set", "database.secretName=db", "--set-file"}
	c.helm(append(install, "config="+write(t, "indexerd.yaml", config))...)
	c.admitPod("plain")
	if got := c.get("configmap/indexerd", `{.data.indexerd\.yaml}`); got != config {
		t.Errorf("the config became %q", got)
	}
	token, checksum := c.get("secret/indexerd-admin", "{.data.token}"), c.checksum()
	if len(token) < 32 {
		t.Errorf("the token is %q", token)
	}

	c.helm(append(install, "config="+write(t, "indexerd.yaml", config),
		"--values", write(t, "values.yaml", cloudValues),
		"--set-file", `files.token\.abi\.json=`+write(t, "abi", "[]\n"),
		"--set", "serviceMonitor.enabled=true,serviceMonitor.labels.team=data,tls.secretName=cert,podAnnotations.team=data",
		"--set", "env[0].name=NODE_URL,env[0].value=http://node,envFrom[0].secretRef.name=keys,image.pullSecrets[0].name=registry")...)
	c.admitPod("full")
	if c.get("secret/indexerd-admin", "{.data.token}") != token {
		t.Error("the upgrade replaced the token")
	}
	if c.checksum() == checksum {
		t.Error("a new file does not restart the pods")
	}
	for _, tc := range []struct{ object, path, want string }{
		{"configmap/indexerd", `{.data.token\.abi\.json}`, "[]\n"},
		{"pod/full", "{.spec.containers[0].readinessProbe.httpGet.scheme}", "HTTPS"},
		{"pod/full", "{.spec.containers[0].env[*].name}", "DATABASE_URL INDEXERD_ADMIN_TOKEN NODE_URL"},
		{"pod/plain", "{.spec.serviceAccountName} {.spec.automountServiceAccountToken}", "default false"},
		{"pod/full", "{.spec.serviceAccountName}", "indexerd"},
		{"serviceaccount/indexerd", "{.metadata.annotations.cloud/role}", "indexer"},
		{"pod/full", "{.spec.initContainers[*].restartPolicy}", "Always Always"},
		{"pod/full", "{.spec.initContainers[*].securityContext.readOnlyRootFilesystem}", "true false"},
		{"pod/full", "{.spec.containers[0].volumeMounts[*].name}", "config tls sockets"},
		{"service/indexerd", "{.spec.ports[*].port}", "4000"},
		{"servicemonitor/indexerd", "{.spec.endpoints[0].scheme}", "https"},
		{"poddisruptionbudget/indexerd", "{.spec.maxUnavailable}", "1"},
	} {
		if got := c.get(tc.object, tc.path); got != tc.want {
			t.Errorf("%s %s is %q, want %q", tc.object, tc.path, got, tc.want)
		}
	}
}

// A cluster is a real API server with no nodes: it validates and admits, but runs nothing.
type cluster struct {
	t          *testing.T
	kubeconfig string
}

func startCluster(t *testing.T) cluster {
	dir, etcd, peer, server := t.TempDir(), testkit.FreeAddress(t), testkit.FreeAddress(t), testkit.FreeAddress(t)
	t.Setenv("KUBECACHEDIR", filepath.Join(dir, "cache"))
	testkit.StartTool(t, etcd, "etcd", "--data-dir", filepath.Join(dir, "etcd"),
		"--listen-client-urls", "http://"+etcd, "--advertise-client-urls", "http://"+etcd, "--listen-peer-urls", "http://"+peer)

	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	keyFile := write(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	token := rand.Text()
	host, port, _ := net.SplitHostPort(server)
	testkit.StartTool(t, server, "kube-apiserver", "--etcd-servers", "http://"+etcd, "--cert-dir", dir,
		"--bind-address", host, "--advertise-address", host, "--secure-port", port, "--endpoint-reconciler-type", "none",
		"--token-auth-file", write(t, "tokens.csv", token+",admin,1,system:masters\n"), "--service-cluster-ip-range", "10.0.0.0/24",
		"--service-account-issuer", "https://"+server, "--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile)

	c := cluster{t, write(t, "kubeconfig", fmt.Sprintf(`
current-context: test
contexts: [{name: test, context: {cluster: test, user: admin}}]
clusters: [{name: test, cluster: {server: "https://%s", certificate-authority: %q}}]
users: [{name: admin, user: {token: %q}}]
`, server, filepath.Join(dir, "apiserver.crt"), token))}
	testkit.Eventually(t, "the API server", func() bool {
		_, err := testkit.TryTool(t, "", "kubectl", c.with("get", "--raw", "/readyz")...)
		return err == nil
	})
	return c
}

func (c cluster) with(args ...string) []string {
	return append([]string{"--kubeconfig", c.kubeconfig, "--namespace", namespace}, args...)
}

func (c cluster) kubectl(input string, args ...string) string {
	c.t.Helper()
	return testkit.RunTool(c.t, input, "kubectl", c.with(args...)...)
}

// helm also has the server check the manifests for unknown fields.
func (c cluster) helm(args ...string) {
	c.t.Helper()
	testkit.RunTool(c.t, "", "helm", c.with(args...)...)
	manifests := testkit.RunTool(c.t, "", "helm", c.with("get", "manifest", "indexerd")...)
	c.kubectl(manifests, "apply", "--dry-run=server", "--validate=strict", "-f", "-")
}

func (c cluster) get(object, path string) string {
	c.t.Helper()
	return c.kubectl("", "get", object, "--output", "jsonpath="+path)
}

func (c cluster) checksum() string {
	return c.get("deployment/indexerd", "{.spec.template.metadata.annotations.checksum/config}")
}

// admitPod does the controller's part, since Pod Security is enforced on pods and not on deployments.
func (c cluster) admitPod(name string) {
	c.t.Helper()
	spec := c.get("deployment/indexerd", "{.spec.template.spec}")
	c.kubectl(fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": %q}, "spec": %s}`, name, spec), "create", "-f", "-")
}

func write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
