//go:build unix

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"github.com/millrace-io/millrace/test/harness"
	"github.com/millrace-io/millrace/test/long"
)

// authCase is a server's configuration, and the broker settings of a valid and an
// invalid client. ADDRESS is a placeholder for the server's address.
type authCase struct {
	server, valid, invalid string
	secrets                []string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func writeSecretFile(t *testing.T, content []byte) string {
	return harness.WriteFile(t, filepath.Join(t.TempDir(), "file"), string(content))
}

const plainURL = "url: 'nats://ADDRESS', "

func newPasswordAuth(server, client string) func(*testing.T) authCase {
	return func(*testing.T) authCase {
		valid, invalid := "S"+rand.Text(), "S"+rand.Text()
		return authCase{fmt.Sprintf(server, valid), fmt.Sprintf(client, valid), fmt.Sprintf(client, invalid), []string{valid, invalid}}
	}
}

func newNKeyAuth(t *testing.T) authCase {
	valid, invalid := must(nkeys.CreateUser()), must(nkeys.CreateUser())
	return authCase{
		server:  fmt.Sprintf("authorization { users: [{nkey: %s}] }", must(valid.PublicKey())),
		valid:   plainURL + "nkey: " + writeSecretFile(t, must(valid.Seed())),
		invalid: plainURL + "nkey: " + writeSecretFile(t, must(invalid.Seed())),
		secrets: []string{string(must(valid.Seed())), string(must(invalid.Seed()))},
	}
}

func newCredentialsAuth(t *testing.T) (a authCase) {
	operator, system, account := must(nkeys.CreateOperator()), must(nkeys.CreateAccount()), must(nkeys.CreateAccount())
	claims, systemClaims := jwt.NewAccountClaims(must(account.PublicKey())), jwt.NewAccountClaims(must(system.PublicKey()))
	claims.Limits.JetStreamLimits = jwt.JetStreamLimits{MemoryStorage: -1, DiskStorage: -1, Streams: -1, Consumer: -1}
	a.server = fmt.Sprintf("operator: %s\nsystem_account: %s\nresolver: MEMORY\nresolver_preload: {%s: %s, %s: %s}",
		must(jwt.NewOperatorClaims(must(operator.PublicKey())).Encode(operator)), systemClaims.Subject,
		claims.Subject, must(claims.Encode(operator)), systemClaims.Subject, must(systemClaims.Encode(operator)))
	createUser := func(issuer nkeys.KeyPair) string {
		user := must(nkeys.CreateUser())
		token := must(jwt.NewUserClaims(must(user.PublicKey())).Encode(issuer))
		a.secrets = append(a.secrets, token, string(must(user.Seed())))
		return plainURL + "credentials: " + writeSecretFile(t, must(jwt.FormatUserConfig(token, must(user.Seed()))))
	}
	a.valid, a.invalid = createUser(account), createUser(must(nkeys.CreateAccount()))
	return a
}

// newSelfSignedCertificate creates a loopback certificate that is valid as server,
// client and certificate authority.
func newSelfSignedCertificate(t *testing.T) (certificateFile, keyFile, secret string) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
	}
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})
	return writeSecretFile(t, certificate), writeSecretFile(t, keyPEM), strings.Split(string(keyPEM), "\n")[2]
}

func newTLSAuth(t *testing.T) authCase {
	certificate, key, secret := newSelfSignedCertificate(t)
	untrusted, untrustedKey, untrustedSecret := newSelfSignedCertificate(t)
	const client = "url: 'tls://ADDRESS', tls: {ca: %q, cert: %q, key: %q}"
	return authCase{
		server: fmt.Sprintf("tls { cert_file: %q, key_file: %q, ca_file: %[1]q, verify: true }", certificate, key),
		valid:  fmt.Sprintf(client, certificate, certificate, key), invalid: fmt.Sprintf(client, certificate, untrusted, untrustedKey),
		secrets: []string{secret, untrustedSecret},
	}
}

func TestBroker_Authentication(t *testing.T) {
	t.Parallel()
	const token, user = "authorization { token: %s }", "authorization { user: ann, password: %s }"
	for name, newCase := range map[string]func(*testing.T) authCase{
		"token":        newPasswordAuth(token, plainURL+"token: %s"),
		"token in URL": newPasswordAuth(token, "url: 'nats://%s@ADDRESS'"),
		"user":         newPasswordAuth(user, plainURL+"username: ann, password: %s"),
		"user in URL":  newPasswordAuth(user, "url: 'nats://ann:%s@ADDRESS'"),
		"nkey":         newNKeyAuth,
		"credentials":  newCredentialsAuth,
		"tls":          newTLSAuth,
	} {
		t.Run(name, func(t *testing.T) {
			if name != "user" {
				long.SkipUnlessEnabled(t)
			}
			newCase(t).run(t)
		})
	}
}

func (a authCase) run(t *testing.T) {
	broker := harness.NewNATS(t, a.server)
	settings := func(client string) string {
		return notifyOnlyConfig + "broker: {" + strings.ReplaceAll(client, "ADDRESS", broker.Address) + "}"
	}
	p := newTestPipeline(t, settings(a.valid))
	var processes []*harness.Process
	for _, role := range []string{"lister", "parser", "writer"} {
		processes = append(processes, p.startProgram(role, "--log-level", "debug"))
	}
	processes[2].WaitForLog("waiting for the broker")
	broker.Start()
	p.writeInput("a.csv", 5)
	p.waitUntilComplete()
	broker.Kill()
	broker.Start()
	processes[2].WaitForLog("reconnected to the broker")
	stopAll(processes...)

	rejected := harness.Start(t, "parser", "-c", p.writeConfig("wrong.yaml", settings(a.invalid)), "--log-level", "debug")
	rejected.RequireExitCode(1)
	assertContains(t, rejected.Log(), "connect to the broker at "+broker.Address)

	var allOutput strings.Builder
	for _, process := range append(processes, rejected) {
		allOutput.WriteString(process.Log() + process.Stdout())
	}
	harness.RequireNoError(t, filepath.WalkDir(p.output, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			allOutput.Write(must(os.ReadFile(path)))
		}
		return err
	}))
	for _, secret := range a.secrets {
		if strings.Contains(allOutput.String(), secret) {
			t.Errorf("the secret %s is in a log or in the output", secret)
		}
	}
}

func TestBroker_SharedByPipelines(t *testing.T) {
	t.Parallel()
	url := harness.StartNATS(t, "").URL()
	unnamed := fmt.Sprintf("broker: {url: %q}\n", url)
	pipelines := []*testPipeline{newTestPipeline(t, brokerConfig(url)+notifyOnlyConfig), newTestPipeline(t, unnamed+notifyOnlyConfig), newTestPipeline(t, unnamed+notifyOnlyConfig)}
	for i, p := range pipelines {
		p.startWatch()
		p.writeInput("same-name.csv", 10+i)
		p.writeMixedInputs(fmt.Sprint(i))
	}
	for _, p := range pipelines {
		p.waitUntilComplete()
	}
}

func TestBroker_RejectsPipelineNameOfAnotherOutput(t *testing.T) {
	t.Parallel()
	p := newTestPipeline(t, brokerConfig(harness.StartNATS(t, "").URL())+notifyOnlyConfig)
	p.startWatch()
	p.writeInput("a.csv", 5)
	p.waitUntilComplete()
	for _, format := range []string{"parquet", "csv"} {
		other := harness.Run(t, 2, "run", "-c", p.configPath, "-o", filepath.Join(p.rootDir, format), "--format", format)
		assertContains(t, other.Log(), "its own name")
	}
	p.writeInput("b.csv", 5)
	p.waitUntilComplete()
}

func TestBroker_SmallMaxPayload(t *testing.T) {
	long.SkipUnlessEnabled(t)
	t.Parallel()
	p := newTestPipeline(t, brokerConfig(harness.StartNATS(t, "max_payload: 4096").URL())+notifyOnlyConfig)
	p.writeMixedInputs("mix")
	for i := range 300 {
		p.writeInput(fmt.Sprintf("%s/%d.csv", strings.Repeat("ü", 20), i), 2)
	}
	harness.Run(t, 0, "run", "-c", p.configPath)
	harness.RequireNoError(t, p.checkComplete())
	p.startRoles()
	p.writeMixedInputs("later")
	p.waitUntilComplete()
}

func TestBroker_ReportsUnsupportedSettings(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ server, client, expected string }{
		{"", "replicas: 3", "needs a NATS cluster"},
		{"", "history_size: 100GiB", "lower broker.history_size"},
	} {
		p := newTestPipeline(t, fmt.Sprintf("broker: {url: %q, %s}", harness.StartNATS(t, test.server).URL(), test.client))
		parser := p.startProgram("parser")
		parser.RequireExitCode(2)
		assertContains(t, parser.Log(), test.expected)
	}
}
