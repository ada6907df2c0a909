package s3

import (
	"fmt"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
)

func useAWSFiles(t *testing.T, settings, keys string) {
	directory := t.TempDir()
	storagetest.WriteFile(t, directory, "config", []byte(settings))
	storagetest.WriteFile(t, directory, "credentials", []byte(keys))
	t.Setenv("AWS_CONFIG_FILE", directory+"/config")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", directory+"/credentials")
}

func TestNewStore_UsesProfile(t *testing.T) {
	server := startServer(t, storagetest.S3Options{})
	server.Put("a", []byte("x"))
	useAWSFiles(t, "[profile work]\ns3 =\n  max_concurrent_requests = 2\nendpoint_url = "+server.URL,
		"[work]\naws_access_key_id = "+storagetest.AccessKey+"\naws_secret_access_key = "+storagetest.SecretKey)
	t.Setenv("AWS_ENDPOINT_URL", "")
	t.Setenv("AWS_REGION", "")
	t.Setenv("AWS_ACCESS_KEY_ID", "another")
	settings := config.S3{Profile: "work"}
	if service, err := resolveServiceConfig(settings); err != nil || service.endpoint.String() != server.URL {
		t.Fatalf("the endpoint is %v, %v", service.endpoint, err)
	}
	store, err := NewStore("s3://lake", settings)
	check(t, err)
	if actual, err := storage.ReadAll(t.Context(), store, "a"); string(actual) != "x" {
		t.Errorf("read %q, %v", actual, err)
	}
}

func TestNewStore_ErrorsNameCauseWithoutSecrets(t *testing.T) {
	server := startServer(t, storagetest.S3Options{})
	for _, test := range []struct {
		address     string
		settings    config.S3
		keys, cause string
	}{
		{"s3://id:SECRET@lake/in", config.S3{}, "", "no credentials"},
		{"s3://lake/in/../x", config.S3{}, "", `".."`},
		{"s3://lake", config.S3{Endpoint: strings.Replace(server.URL, "://", "://id:SECRET@", 1)}, "", "endpoint"},
		{"s3://lake", config.S3{Profile: "typo"}, "", `"typo"`},
		{"s3://lake", config.S3{}, "[default]\nSECRET\n", "neither"},
		{"s3://lake", config.S3{Profile: "old"}, "[old]\naws_access_key_id = old\naws_secret_access_key = SECRET\n", "InvalidAccessKeyId"},
	} {
		useAWSFiles(t, "", test.keys)
		store, err := NewStore(test.address, test.settings)
		if err == nil {
			_, err = store.Open(t.Context(), "a")
		}
		if text := fmt.Sprint(storage.IgnoreMissing(err)); !strings.Contains(text, test.cause) || strings.Contains(text, "SECRET") {
			t.Errorf("%+v: %s", test, text)
		}
	}
}

// This checks only which provider is selected. It retrieves no credentials.
func TestResolveCredentials_InstanceRoleOnlyOnAWS(t *testing.T) {
	startServer(t, storagetest.S3Options{})
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	for _, test := range []struct {
		disabled        string
		isAWS, expected bool
	}{{"", true, true}, {"TRUE", true, false}, {"", false, false}} {
		t.Setenv("AWS_EC2_METADATA_DISABLED", test.disabled)
		if _, actual := resolveCredentials("", nil, test.isAWS).(*instanceRoleProvider); actual != test.expected {
			t.Errorf("%+v: actual %v", test, actual)
		}
	}
}

func TestInstanceRoleProvider_ProbesOnceWithoutRole(t *testing.T) {
	server := startServer(t, storagetest.S3Options{})
	keys := credentials.New(&instanceRoleProvider{Provider: &credentials.IAM{Endpoint: server.URL}})
	var requests []int
	for range 2 {
		if actual, err := keys.GetWithContext(nil); err != nil || !actual.SignerType.IsAnonymous() {
			t.Fatalf("signer type is %v, error %v", actual.SignerType, err)
		}
		requests = append(requests, server.RequestCount())
	}
	if requests[0] == 0 || requests[1] != requests[0] {
		t.Errorf("request counts are %v", requests)
	}
}
