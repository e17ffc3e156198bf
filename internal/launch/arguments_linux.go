package launch

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-gateway/berth/internal/repository"
)

// shellSyntax is what a path must not hold: the Python backend passes it to a shell unquoted.
const shellSyntax = " \t\n\"'`$&;|<>()*?[]{}\\#"

// arguments puts the user's flags last, since of a repeated flag Triton takes the last.
func (o Options) arguments(shmPrefix string, http, grpc, metrics *Port) []string {
	args := append(slices.Clone(o.Command.Args),
		"--model-control-mode=explicit",
		"--strict-readiness=false", // or one failed load leaves the server "not ready"
		"--backend-config=python,"+shmPrefixSetting+"="+shmPrefix,
	)
	args = slices.Concat(args, http.Flags("http"), grpc.Flags("grpc"), metrics.Flags("metrics"))
	for _, dir := range o.Repositories {
		args = append(args, "--model-repository="+dir)
	}
	return append(args, o.Args...)
}

// linkRepositories gives Triton a link in place of a path such as "My Models",
// under which every Python load would hang. The links go with the server's regions.
func (o *Options) linkRepositories(prefix string) error {
	o.Repositories = slices.Clone(o.Repositories)
	for i, path := range o.Repositories {
		if !strings.ContainsAny(path, shellSyntax) || repository.IsURL(path) {
			continue
		}
		target, err := filepath.Abs(path)
		if err != nil {
			return err
		}
		o.Repositories[i] = fmt.Sprint(prefix, "repository", i)
		if err := os.Symlink(target, o.Repositories[i]); err != nil {
			return fmt.Errorf("move %q to a path without spaces or punctuation: %w", path, err)
		}
	}
	return nil
}
