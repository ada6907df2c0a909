package config

// Access holds a source's credentials and endpoints. It is never written to the ledger.
type Access struct {
	Headers     map[string]string `json:"headers,omitempty" flag:"-" help:"HTTP request headers"`
	Username    string            `json:"username,omitempty" flag:"-" help:"HTTP basic authentication: the user name"`
	Password    string            `json:"password,omitempty" flag:"-" help:"HTTP basic authentication: the password"`
	BearerToken string            `json:"bearer_token,omitempty" flag:"-" help:"HTTP bearer token"`
	S3          S3                `json:"s3,omitzero" flag:"-" help:"the S3 service"`
}

// S3 overrides the AWS_* environment variables and the AWS profile.
type S3 struct {
	Endpoint string `json:"endpoint,omitempty" help:"URL of an S3-compatible service"`
	Region   string `json:"region,omitempty" help:"the bucket's region"`
	Profile  string `json:"profile,omitempty" help:"profile in the AWS credentials and config files"`
}
