package admin

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	pb "github.com/indexerd/indexerd/api/gen/indexerdv1"
	"github.com/indexerd/indexerd/internal/testkit"
)

var consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")

func readRepository(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testkit.Root(t), path))
	must(t, err)
	return string(text)
}

// Each command of the page must succeed, and print the lines that are shown under it.
func TestExamplesInTheDocs(t *testing.T) {
	testkit.Tool(t, "grpcurl")
	testkit.Tool(t, "curl")
	d := deploy(t, "")
	d.Env = append(d.Env, "INDEXERD_ADMIN_TOKEN="+token)
	daemon := d.start()
	addresses := strings.NewReplacer("localhost:9090", daemon.GRPC, "localhost:8080", daemon.HTTP)
	environment := append(append(os.Environ(), d.Env...),
		"INDEXERD_LISTEN_GRPC="+daemon.GRPC, "PATH="+filepath.Dir(testkit.Binary(t))+":"+os.Getenv("PATH"))

	var ran string
	for _, block := range consoleBlock.FindAllStringSubmatch(readRepository(t, "docs/admin.md"), -1) {
		d.waitForRows([2]int{1, height})
		testkit.Eventually(t, "the last example's changes to settle", func() bool {
			return strings.Contains(d.MustRun("checkpoint", "get", "transfers", "--json").Stdout, `"50"`)
		})
		daemon.WaitSynced()
		var assignments string
		for _, example := range strings.Split("\n"+block[1], "\n$ ")[1:] {
			command, shown, _ := strings.Cut(example, "\n")
			if strings.HasPrefix(command, "AUTH=") {
				assignments += command + "\n"
			}
			shell := exec.CommandContext(t.Context(), "sh", "-c", assignments+addresses.Replace(command))
			shell.Dir, shell.Env = d.Dir, environment
			output, err := shell.CombinedOutput()
			if err != nil {
				t.Fatalf("%s: %v\n%s", command, err, output)
			}
			contains(t, string(output), strings.Split(shown, "\n")...)
			ran += command + "\n"
		}
	}
	for _, method := range pb.AdminService_ServiceDesc.Methods {
		contains(t, ran, "AdminService/"+method.MethodName)
	}
	d.waitForRows([2]int{1, height})
}
