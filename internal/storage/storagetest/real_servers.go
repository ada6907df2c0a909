//go:build servers

package storagetest

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

const startTimeout = 2 * time.Minute

// Nginx is an nginx process that serves one directory at two URLs, without trailing slashes.
type Nginx struct {
	URL     string // with HTML indexes
	JSONURL string // with JSON indexes
	Process *os.Process
}

// Without a master process nginx keeps its user, so it can read a test's temporary directory.
const nginxConfig = `daemon off; master_process off; pid nginx.pid; error_log stderr;
events { worker_connections 1024; }
http {
  access_log off; sendfile on; keepalive_requests 100000; autoindex on; root %q;
  default_type application/octet-stream; gzip on; gzip_types *;
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  server { listen 127.0.0.1:%s; }
  server { listen 127.0.0.1:%s; autoindex_format json; }
}
`

// StartNginx runs the nginx on PATH until the test ends.
func StartNginx(t testing.TB, root string) *Nginx {
	directory := t.TempDir()
	ports := findFreePorts(t, 2)
	WriteFile(t, directory, "nginx.conf", fmt.Appendf(nil, nginxConfig, root, ports[0], ports[1]))
	server := &Nginx{URL: "http://127.0.0.1:" + ports[0], JSONURL: "http://127.0.0.1:" + ports[1]}
	server.Process = startProcess(t, exec.Command("nginx", "-p", directory, "-c", "nginx.conf", "-e", "stderr"), func() error {
		response, err := (&http.Client{Timeout: operationTimeout}).Head(server.JSONURL)
		if err == nil {
			err = response.Body.Close()
		}
		return err
	})
	return server
}

// Seaweed is a SeaweedFS process with an empty Bucket, which accepts AccessKey and SecretKey.
type Seaweed struct {
	URL     string
	Client  *minio.Client
	Process *os.Process
}

const seaweedConfig = `{"identities": [{"name": "test", "credentials": [{"accessKey": %q, "secretKey": %q}],
  "actions": ["Admin", "Read", "Write", "List", "Tagging"]}]}`

// StartSeaweed runs the weed on PATH until the test ends. It takes about 15
// seconds to start, so share one between subtests.
func StartSeaweed(t testing.TB) *Seaweed {
	directory := t.TempDir()
	ports := findFreePorts(t, 8)
	WriteFile(t, directory, "s3.json", fmt.Appendf(nil, seaweedConfig, AccessKey, SecretKey))
	command := exec.Command("weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.peers=none", "-master.volumeSizeLimitMB=1024", "-volume.max=64", "-volume.minFreeSpace=0",
		"-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock")
	for i, service := range []string{"s3", "master", "volume", "filer"} {
		command.Args = append(command.Args, "-"+service+".port="+ports[2*i], "-"+service+".port.grpc="+ports[2*i+1])
	}
	command.Dir = directory
	command.Env = []string{"HOME=" + directory}
	client, err := minio.New("127.0.0.1:"+ports[0], &minio.Options{
		Creds: credentials.NewStaticV4(AccessKey, SecretKey, ""), Region: "us-east-1", MaxRetries: 1,
	})
	if err != nil {
		t.Fatal(err)
	}
	process := startProcess(t, command, func() error {
		_ = client.MakeBucket(newContext(t), Bucket, minio.MakeBucketOptions{}) // PutObject fails if the bucket is missing.
		// The second PutObject blocks while the new server creates its volumes.
		for range 2 {
			if _, err := client.PutObject(newContext(t), Bucket, "ready", bytes.NewReader([]byte("x")), 1, minio.PutObjectOptions{}); err != nil {
				return err
			}
		}
		return client.RemoveObject(newContext(t), Bucket, "ready", minio.RemoveObjectOptions{})
	})
	return &Seaweed{"http://127.0.0.1:" + ports[0], client, process}
}

// Put stores an object.
func (s *Seaweed) Put(t testing.TB, key string, data []byte) {
	if _, err := s.Client.PutObject(newContext(t), Bucket, key, bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{}); err != nil {
		t.Error(err)
	}
}

func findFreePorts(t testing.TB, count int) []string {
	var ports []string
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}

// startProcess runs command until the test ends, and waits up to startTimeout for checkReady to succeed.
func startProcess(t testing.TB, command *exec.Cmd, checkReady func() error) *os.Process {
	log, err := os.Create(filepath.Join(t.TempDir(), "server.log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	command.Stdout, command.Stderr = log, log
	if err := command.Start(); err != nil {
		t.Fatalf("the servers tag needs nginx and SeaweedFS's weed on PATH: %v", err)
	}
	exited := make(chan struct{})
	go func() {
		_ = command.Wait()
		close(exited)
	}()
	t.Cleanup(func() {
		_ = command.Process.Kill()
		select {
		case <-exited:
		case <-time.After(operationTimeout):
			t.Errorf("%s did not exit within %v of being killed", command.Path, operationTimeout)
		}
	})
	deadline := time.After(startTimeout)
	for err = checkReady(); err != nil; err = checkReady() {
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-exited:
		case <-deadline:
		}
		output, _ := os.ReadFile(log.Name())
		t.Fatalf("%s did not start: %v\n%s", command.Path, err, output)
	}
	return command.Process
}
