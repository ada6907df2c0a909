//go:build servers && unix

package monitor_test

import (
	"fmt"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/test/harness"
)

// runChromium loads one page, with name resolution disabled for all other hosts.
func runChromium(t *testing.T, page string, flags ...string) (stdout string) {
	t.Helper()
	flags = append(flags, "--headless", "--disable-gpu", "--hide-scrollbars", "--enable-logging=stderr", "--user-data-dir="+t.TempDir(),
		"--no-sandbox", // It cannot start as root otherwise.
		"--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-extensions",
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", page)
	browser := harness.StartCommand(t, exec.Command("chromium", flags...))
	browser.RequireExitCode(0)
	if strings.Contains(browser.Log(), ":CONSOLE") {
		t.Error("the browser logged a console message")
	}
	return browser.Stdout()
}

func TestPage_RendersInChromium(t *testing.T) {
	page := serveEdgeCaseFiles(t) + "?more=1"
	assertUserDataEscaped(t, parseHTML(t, runChromium(t, page, "--dump-dom")))

	for _, viewport := range []struct{ name, size, scheme, background string }{
		{"light, desktop width", "1200,2600", "1", "f3f5f7"},
		{"dark, minimum window width", "500,4000", "0", "0f151a"},
	} {
		path := filepath.Join(t.TempDir(), "page.png")
		runChromium(t, page, "--screenshot="+path, "--window-size="+viewport.size, "--blink-settings=preferredColorScheme="+viewport.scheme)
		file, err := os.Open(path)
		harness.RequireNoError(t, err)
		picture, err := png.Decode(file)
		file.Close()
		harness.RequireNoError(t, err)
		// The right edge shows that the styles apply, and that nothing overflows.
		for y := range picture.Bounds().Dy() {
			r, g, b, _ := picture.At(picture.Bounds().Dx()-3, y).RGBA()
			if actual := fmt.Sprintf("%02x%02x%02x", r>>8, g>>8, b>>8); actual != viewport.background {
				t.Fatalf("%s: the margin is #%s at y=%d, expected #%s", viewport.name, actual, y, viewport.background)
			}
		}
	}
}
