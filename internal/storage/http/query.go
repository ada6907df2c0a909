package http

import (
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Ledgers store query digests. A change to these names or to the canonical form changes the
// locations of ingested files, and needs a migration.
var (
	signaturePrefixes = []string{"x-amz-", "x-goog-"}
	signatureNames    = strings.Fields(`awsaccesskeyid googleaccessid key-pair-id signature sig expires hmac
		token access_token access-token accesstoken auth_token authtoken api_token private_token id_token jwt
		api_key api-key apikey key access_key accesskey subscription-key auth authorization password secret client_secret`)
	responseOverrideNames = strings.Fields(`response-cache-control response-content-disposition response-content-language
		response-content-type response-expires`)
	// dependentSignatureNames are signature parameters only in a query that also has the map's key.
	dependentSignatureNames = map[string][]string{
		"sig": strings.Fields(`sv ss srt sp se st spr sip sr si sdd ses skoid sktid skt ske sks skv skdutid
			saoid suoid sduoid scid rscc rscd rsce rscl rsct`),
		"key-pair-id":      {"policy", "hash-algorithm"},
		"signature":        responseOverrideNames,
		"x-goog-signature": responseOverrideNames,
		"x-amz-signature":  append([]string{"x-id"}, responseOverrideNames...),
	}
)

var digestQueryPattern = regexp.MustCompile(`^q-[0-9a-f]{12}(/|$)`)

// IsDigestQuery reports whether rawQuery is from a file's location or a root, not from a real URL.
func IsDigestQuery(rawQuery string) bool { return digestQueryPattern.MatchString(rawQuery) }

// FormatRootSuffix returns what rawQuery adds to a source's root: "?q-" and a digest of the
// parameters that are not signature parameters, or "" if there are none. Any value may be a secret.
func FormatRootSuffix(rawQuery string) string {
	parameters := parseQuery(rawQuery)
	var dependentNames []string
	for name := range parameters {
		dependentNames = append(dependentNames, dependentSignatureNames[strings.ToLower(name)]...)
	}
	for name := range parameters {
		lowerName := strings.ToLower(name)
		hasPrefix := slices.ContainsFunc(signaturePrefixes, func(prefix string) bool { return strings.HasPrefix(lowerName, prefix) })
		if hasPrefix || slices.Contains(signatureNames, lowerName) || slices.Contains(dependentNames, lowerName) {
			delete(parameters, name)
		}
	}
	if len(parameters) == 0 {
		return ""
	}
	digest := sha256.Sum256([]byte(parameters.Encode()))
	return "?q-" + hex.EncodeToString(digest[:6])
}

// IsSameQuery reports whether two queries differ at most in escaping and in the order of their names.
func IsSameQuery(rawQuery, otherRawQuery string) bool {
	return parseQuery(rawQuery).Encode() == parseQuery(otherRawQuery).Encode()
}

// parseQuery keeps the parameters that url.ParseQuery drops: those with a semicolon or an invalid escape.
func parseQuery(rawQuery string) url.Values {
	parameters := url.Values{}
	for pair := range strings.SplitSeq(rawQuery, "&") {
		if pair != "" {
			name, value, _ := strings.Cut(pair, "=")
			parameters.Add(unescapeIfValid(name), unescapeIfValid(value))
		}
	}
	return parameters
}

func unescapeIfValid(text string) string {
	if unescaped, err := url.QueryUnescape(text); err == nil {
		return unescaped
	}
	return text
}
