package hook

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/lazy"
	"github.com/mastbot/mastbot/internal/text/shell"
)

// This file reads what a call depends on besides its arguments: the place where it would run, such as the branch and
// the cluster, and the files that it names. The hook reads these once for the card, and again after the approval.
// If they differ, the request lapses, since the call would no longer do what was shown.

// Limits on the files that go with a card.
const (
	maxFiles     = 5
	maxFileBytes = 64 << 10
	// maxNameBytes is the longest name that a file may have, and still be sent.
	maxNameBytes = 200
	// maxHashedBytes is the largest file whose content is checked for changes. A larger one goes by its size and time.
	maxHashedBytes = 64 << 20
	// maxPaths is how many of a command's possible paths are looked at.
	maxPaths = 500
)

// surroundings is where a call would run, and the files that it names, at one moment.
type surroundings struct {
	place      approval.Place  // as it is sent with the card
	wholePlace approval.Place  // with the values that cannot be sent, too
	files      []approval.File // those that are sent with the card
	// watched holds a fingerprint of each file that the call names, whether or not it is sent.
	watched map[string]string
}

// readSurroundings reads the surroundings of the call in e. No file outside e.Dir, the agent's folder, is sent.
// The only program that it runs is git.
func readSurroundings(ctx context.Context, e event) surroundings {
	// nil leaves out policy.commands, where a team gives effects to its own programs, so those are read as unknown.
	reading := shell.ReadCall(e.Tool, e.Input, e.Dir, nil)
	// reading.Folder is where a cd at the start of the command goes, or "". reading.Sets lists the parts of the place
	// that the command overrides, and which are therefore not known.
	// Unlike other commands, cd takes ".." out of a path before it follows any link.
	workFolder := filepath.Clean(pathFrom(e.Dir, reading.Folder))
	words := reading.FileWords()
	// If the command moves out of the agent's folder, or to one that is missing, its folder counts as not known.
	folder, staysInside := relativeInside(e.Dir, workFolder)
	if !staysInside && reading.Folder != "" {
		reading.Sets = append(reading.Sets, "folder")
	}
	place := placeOf(ctx, filepath.Join(e.Dir, folder), reading)
	s := surroundings{place: sendable(place), wholePlace: place, watched: map[string]string{}}
	for _, word := range words[:min(len(words), maxPaths)] {
		path := pathFrom(workFolder, word)
		name, isInside := relativeInside(e.Dir, path)
		if isInside && staysInside {
			cleaned := filepath.Clean(pathFrom(cmp.Or(reading.Folder, "."), word)) // the form that reading knows it by
			s.addFile(ctx, e.Dir, name, reading.MayRewrite(filepath.ToSlash(cleaned)))
			continue
		}
		if inHome, hasTilde := strings.CutPrefix(word, "~/"); hasTilde {
			home, _ := os.UserHomeDir()
			path = pathFrom(home, inHome)
		}
		s.watch(word, path)
	}
	return s
}

// pathFrom joins a path to dir, unless it is absolute. It keeps each "..", since one that comes after a link leads to
// the parent of that link's target.
func pathFrom(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return dir + string(filepath.Separator) + path
}

// relativeInside returns the name, relative to dir, of what an absolute path leads to. It reports false unless that
// exists, and is within dir both by that name and once its links are followed.
func relativeInside(dir, path string) (name string, _ bool) {
	root, rootErr := filepath.EvalSymlinks(dir)
	target, targetErr := filepath.EvalSymlinks(path)
	name, nameErr := filepath.Rel(dir, path)
	followed, followedErr := filepath.Rel(root, target)
	if dir == "" || errors.Join(rootErr, targetErr, nameErr, followedErr) != nil {
		return "", false
	}
	if named, _ := filepath.EvalSymlinks(filepath.Join(dir, name)); named != target { // a ".." came after a link
		name = followed
	}
	if !filepath.IsLocal(name) || !filepath.IsLocal(followed) {
		return "", false
	}
	return filepath.ToSlash(name), true
}

// watch adds a regular file to s.watched, and returns its content. It reports false if it did not read the file, which
// is so for one that is too large or is watched already.
func (s *surroundings) watch(name, path string) (content []byte, wasRead bool) {
	info, err := os.Stat(path)
	if s.watched[name] != "" || err != nil || !info.Mode().IsRegular() {
		return nil, false
	}
	if info.Size() > maxHashedBytes {
		s.watched[name] = fmt.Sprint(info.Size(), info.ModTime())
		return nil, false
	}
	if info.Size() > 0 { // the files of /proc claim to be empty, and differ at each read
		content, err = os.ReadFile(path)
	}
	s.watched[name] = fmt.Sprintf("%x", sha256.Sum256(content))
	return content, err == nil
}

// addFile watches a file inside dir. It also adds it to s.files, for the card, if it is small text that git
// does not ignore. A file is not sent if the command may rewrite it, if its name suggests credentials (as .env does), or
// if it holds a private key.
func (s *surroundings) addFile(ctx context.Context, dir, name string, mayBeRewritten bool) {
	path, _ := filepath.EvalSymlinks(filepath.Join(dir, name))
	content, wasRead := s.watch(name, path)
	if !wasRead || mayBeRewritten || len(s.files) == maxFiles || len(content) > maxFileBytes || len(name) > maxNameBytes {
		return
	}
	text := string(content)
	holdsKeys := shell.HoldsKeys(name) || shell.HoldsKeys(path) || strings.Contains(text, "PRIVATE KEY-----")
	if approval.IsText(text) && !holdsKeys && !mayBeIgnored(ctx, path) {
		s.files = append(s.files, approval.File{Name: name, Text: text})
	}
}

// changes says what differs between s and a later look, or is "" if nothing does.
func (s surroundings) changes(now surroundings) string {
	var changed []string
	for _, part := range keysOfBoth(s.wholePlace, now.wholePlace) {
		if s.wholePlace[part] != now.wholePlace[part] {
			changed = append(changed, "its "+part)
		}
	}
	for _, name := range keysOfBoth(s.watched, now.watched) {
		if s.watched[name] != now.watched[name] {
			changed = append(changed, "the file "+name)
		}
	}
	if changed == nil {
		return ""
	}
	return "Things changed since the card was made: " + strings.Join(changed, ", ") + "."
}

func keysOfBoth[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// placeOf reads the parts of the place that a command depends on. A part that the command overrides is "", which
// means that it is not known.
func placeOf(ctx context.Context, folder string, reading shell.Reading) approval.Place {
	host, _ := os.Hostname()
	place := approval.Place{"host": host}
	if top, err := git(ctx, folder, "rev-parse", "--show-toplevel"); err == nil {
		address, _ := git(ctx, folder, "config", "--get", "remote.origin.url")
		place["repo"] = cmp.Or(repoName(address), filepath.Base(top))
		place["branch"], _ = git(ctx, folder, "branch", "--show-current")
	}
	for _, part := range reading.Uses { // the parts that the command's programs go by, such as kube_context for kubectl
		switch part {
		case "kube_context":
			place[part] = kubeContext()
		case "aws_profile":
			place[part] = awsProfile()
		case "terraform_workspace":
			place[part] = terraformWorkspace(folder)
		}
	}
	for part := range place {
		if reading.Overrides(part) {
			place[part] = ""
		}
	}
	return place
}

// sendable returns a copy of a place in which each value that is not text, or is too long for the bot, is not known.
// No value is cut short, since a policy could then take one cluster for another.
func sendable(place approval.Place) approval.Place {
	sent := maps.Clone(place)
	for part, value := range place {
		alone := approval.Call{Place: approval.Place{part: value}}
		if !approval.IsText(value) || alone.CheckPlaceAndFiles() != nil {
			sent[part] = ""
		}
	}
	return sent
}

// git runs git in a folder. It turns core.fsmonitor off, since a repository could name any program there.
func git(ctx context.Context, folder string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", append([]string{"-c", "core.fsmonitor=false"}, args...)...)
	cmd.Dir = folder
	output, err := cmd.Output()
	return strings.TrimSpace(string(output)), err
}

// mayBeIgnored is false only if git says that it does not ignore a file, or the file is in no repository.
func mayBeIgnored(ctx context.Context, path string) bool {
	_, err := git(ctx, filepath.Dir(path), "check-ignore", "--quiet", "--", "./"+filepath.Base(path))
	if exit, _ := errors.AsType[*exec.ExitError](err); exit != nil && exit.ExitCode() == 1 { // git's answer for "not ignored"
		return false
	}
	// git ignores the file, or could not say. Either counts only inside a repository, so look for a .git above the file.
	for folder := path; folder != filepath.Dir(folder); {
		folder = filepath.Dir(folder)
		if _, err := os.Stat(filepath.Join(folder, ".git")); err == nil {
			return true
		}
	}
	return false
}

// remoteDecoration matches the scheme and credentials at the start of an address, and the .git and query at its end.
var remoteDecoration = lazy.Regexp(`^(?:\w+://)?(?:.*@)?|(?:\.git)?/?(?:\?.*)?$`)

// repoName shortens the address of a repository, and leaves out any credentials in it.
// For example, https://ana:secret@github.com/acme/shop.git becomes github.com/acme/shop.
func repoName(address string) string { return remoteDecoration().ReplaceAllString(address, "") }

// kubeContext is the current context of the first of kubectl's files that has one.
func kubeContext() string {
	home, _ := os.UserHomeDir()
	for _, path := range filepath.SplitList(cmp.Or(os.Getenv("KUBECONFIG"), filepath.Join(home, ".kube", "config"))) {
		var config struct {
			Current string `yaml:"current-context"`
		}
		text, _ := os.ReadFile(path)
		if yaml.Load(text, &config) == nil && config.Current != "" {
			return config.Current
		}
	}
	return ""
}

// awsProfile returns the profile that the AWS CLI would use. It is "" if a key in the environment takes a profile's place.
func awsProfile() string {
	if os.Getenv("AWS_ACCESS_KEY_ID") != "" {
		return ""
	}
	return cmp.Or(os.Getenv("AWS_PROFILE"), os.Getenv("AWS_DEFAULT_PROFILE"), "default")
}

// terraformWorkspace returns the workspace that Terraform would use in a folder, without running Terraform.
func terraformWorkspace(folder string) string {
	data := cmp.Or(os.Getenv("TF_DATA_DIR"), ".terraform")
	if !filepath.IsAbs(data) {
		data = filepath.Join(folder, data)
	}
	selected, _ := os.ReadFile(filepath.Join(data, "environment"))
	return cmp.Or(os.Getenv("TF_WORKSPACE"), strings.TrimSpace(string(selected)), "default")
}
