// Command release builds an archive of the four programs for each platform,
// and a file of checksums. Run it from the root of the repository:
//
//	go run ./scripts/release [-platform linux/amd64] [-o dist]
package main

import (
	"crypto/sha256"
	"debug/buildinfo"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

func main() {
	log.SetFlags(0)
	platforms := []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64", "windows/arm64"}
	selectedPlatform := flag.String("platform", "", "build only one of "+strings.Join(platforms, ", "))
	outputDir := flag.String("o", "dist", "the output directory for the archives")
	flag.Parse()
	if flag.NArg() > 0 || *selectedPlatform != "" && !slices.Contains(platforms, *selectedPlatform) {
		flag.Usage()
		os.Exit(2)
	}
	if *selectedPlatform != "" {
		platforms = []string{*selectedPlatform}
	}
	if err := buildRelease(platforms, *outputDir); err != nil {
		log.Fatal(err)
	}
}

func buildRelease(platforms []string, outputDir string) error {
	if err := os.MkdirAll(outputDir, 0o755); err != nil {
		return err
	}
	var checksums []byte
	for _, platform := range platforms {
		name, archive, err := buildArchive(platform)
		if err != nil {
			return fmt.Errorf("build for %s: %w", platform, err)
		}
		path := filepath.Join(outputDir, name)
		if err := os.WriteFile(path, archive, 0o644); err != nil {
			return err
		}
		checksums = fmt.Appendf(checksums, "%x  %s\n", sha256.Sum256(archive), name)
		fmt.Println(path)
	}
	return os.WriteFile(filepath.Join(outputDir, "SHA256SUMS"), checksums, 0o644)
}

// buildArchive returns one platform's archive and its name.
func buildArchive(platform string) (name string, archive []byte, err error) {
	goos, goarch, _ := strings.Cut(platform, "/")
	stagingDir, err := os.MkdirTemp("", "millrace-release-")
	if err != nil {
		return "", nil, err
	}
	defer os.RemoveAll(stagingDir)

	compile := exec.Command("go", "build", "-buildvcs=auto", "-trimpath", "-ldflags=-s -w", "-o", stagingDir,
		"./cmd/millrace", "./cmd/lister", "./cmd/parser", "./cmd/writer")
	compile.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch)
	compile.Stdout, compile.Stderr = os.Stderr, os.Stderr
	if err := compile.Run(); err != nil {
		return "", nil, err
	}
	licence, err := os.ReadFile("LICENSE")
	if err != nil {
		return "", nil, err
	}
	if err := os.WriteFile(filepath.Join(stagingDir, "LICENSE"), licence, 0o644); err != nil {
		return "", nil, err
	}

	program, extension, pack := "millrace", ".tar.gz", packTar
	if goos == "windows" {
		program, extension, pack = "millrace.exe", ".zip", packZip
	}
	// The archive is named for the version that --version prints.
	info, err := buildinfo.ReadFile(filepath.Join(stagingDir, program))
	if err != nil {
		return "", nil, err
	}
	archive, err = pack(os.DirFS(stagingDir))
	return fmt.Sprintf("millrace_%s_%s_%s%s", strings.Trim(info.Main.Version, "()"), goos, goarch, extension), archive, err
}
