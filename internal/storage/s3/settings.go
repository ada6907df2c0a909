package s3

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
	"gopkg.in/ini.v1"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/retry"
	"github.com/millrace-io/millrace/internal/storage/httpclient"
)

const (
	defaultEndpoint = "https://s3.amazonaws.com"
	// Outside AWS, the metadata address does not respond.
	metadataTimeout   = time.Second
	roleProbeInterval = 5 * time.Minute
)

// serviceConfig is the endpoint, the region and the credentials of requests.
type serviceConfig struct {
	endpoint *url.URL
	region   string // if empty, the bucket's location is requested
	provider credentials.Provider
}

// resolveServiceConfig applies, in order of precedence, settings, the AWS_* variables and the profile.
func resolveServiceConfig(settings config.S3) (serviceConfig, error) {
	profile, err := readProfile(cmp.Or(settings.Profile, os.Getenv("AWS_PROFILE"), "default"))
	if err != nil {
		return serviceConfig{}, err
	}
	address := cmp.Or(settings.Endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), profile["endpoint_url"], defaultEndpoint)
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	endpoint, err := url.Parse(strings.TrimSuffix(address, "/"))
	if err != nil || (endpoint.Scheme != "http" && endpoint.Scheme != "https") || endpoint.String() != endpoint.Scheme+"://"+endpoint.Host {
		return serviceConfig{}, errors.New("the S3 endpoint must have the form https://host or http://host:port, without credentials, bucket or path")
	}
	region := cmp.Or(settings.Region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), profile["region"])
	return serviceConfig{endpoint, region, resolveCredentials(settings.Profile, profile, s3utils.IsAmazonEndpoint(*endpoint))}, nil
}

// readProfile merges a profile's settings from the AWS config and credentials files.
func readProfile(name string) (map[string]string, error) {
	home, _ := os.UserHomeDir()
	profile := map[string]string{}
	for _, path := range []string{
		cmp.Or(os.Getenv("AWS_CONFIG_FILE"), filepath.Join(home, ".aws", "config")),
		cmp.Or(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), filepath.Join(home, ".aws", "credentials")),
	} {
		data, err := os.ReadFile(path)
		if err != nil {
			continue // Both files are optional, and may be unreadable in a container.
		}
		file, err := ini.Load(data)
		if err != nil {
			// The error of ini.Load would include the line, which may contain a secret.
			return nil, fmt.Errorf("%s has a line that is neither [profile] nor key = value", path)
		}
		maps.Copy(profile, file.Section(name).KeysHash())
		maps.Copy(profile, file.Section("profile "+name).KeysHash())
	}
	return profile, nil
}

func resolveCredentials(configuredProfile string, profile map[string]string, isAWS bool) credentials.Provider {
	isSet := func(variable string) bool { return os.Getenv(variable) != "" }
	profileName := cmp.Or(configuredProfile, os.Getenv("AWS_PROFILE"))
	fromProfile := requiredProvider{&credentials.FileAWSCredentials{Profile: profileName},
		fmt.Sprintf("the AWS profile %q", cmp.Or(profileName, "default"))}
	switch {
	case configuredProfile != "":
		return fromProfile
	case isSet("AWS_ACCESS_KEY_ID") || isSet("AWS_SECRET_ACCESS_KEY"):
		return requiredProvider{&credentials.EnvAWS{}, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"}
	case cmp.Or(profile["aws_access_key_id"], profile["credential_process"], profile["sso_role_name"], profile["role_arn"]) != "",
		profileName != "" && len(profile) == 0:
		return fromProfile
	case isSet("AWS_WEB_IDENTITY_TOKEN_FILE") || isSet("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") || isSet("AWS_CONTAINER_CREDENTIALS_FULL_URI"):
		return requiredProvider{&credentials.IAM{Client: &http.Client{Transport: httpclient.DefaultClientPolicy}}, "the container's role"}
	case isAWS && !strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "true"):
		client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: metadataTimeout}
		return &instanceRoleProvider{Provider: &credentials.IAM{Client: client}}
	}
	return &credentials.Static{}
}

// requiredProvider fails if credentials are missing. minio-go would send unsigned requests instead.
type requiredProvider struct {
	credentials.Provider
	name string
}

func (r requiredProvider) RetrieveWithCredContext(credContext *credentials.CredContext) (credentials.Value, error) {
	value, err := r.Provider.RetrieveWithCredContext(credContext)
	if err == nil && (value.AccessKeyID == "" || value.SecretAccessKey == "") {
		err = errors.New("the access key ID or the secret access key is missing")
	}
	if err == nil {
		return value, nil
	}
	_, isNetworkErr := errors.AsType[*url.Error](err)
	// Not wrapped: a missing credentials file must not match fs.ErrNotExist, which means a missing object.
	if err = fmt.Errorf("get credentials from %s: %s", r.name, err.Error()); !isNetworkErr {
		err = retry.Permanent(err)
	}
	return value, err
}

// instanceRoleProvider falls back to unsigned requests, for public buckets, if the instance has no role.
type instanceRoleProvider struct {
	credentials.Provider
	hasRole   bool
	nextProbe time.Time
}

func (r *instanceRoleProvider) RetrieveWithCredContext(credContext *credentials.CredContext) (credentials.Value, error) {
	value, err := r.Provider.RetrieveWithCredContext(credContext)
	if err != nil && !r.hasRole {
		r.nextProbe = time.Now().Add(roleProbeInterval)
		return credentials.Value{SignerType: credentials.SignatureAnonymous}, nil
	}
	r.hasRole = true
	return value, err
}

func (r *instanceRoleProvider) IsExpired() bool {
	return time.Now().After(r.nextProbe) && r.Provider.IsExpired()
}
