package pipeline

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/format/parquet"
	"github.com/millrace-io/millrace/internal/schema"
)

// sourceFile is one content of a file in the model's source.
type sourceFile struct {
	data   string
	header string
	rows   []string // in the form of fixture.readRows
	// unterminated is true if the last line lacks its line break, as in a log that is being written.
	unterminated bool
}

func compressGzip(text string) string {
	var data bytes.Buffer
	writer := gzip.NewWriter(&data)
	_, _ = writer.Write([]byte(text))
	_ = writer.Close()
	return data.String()
}

// encodeZip takes alternating member names and contents.
func encodeZip(namesAndContents ...string) string {
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	for member := range slices.Chunk(namesAndContents, 2) {
		writer, _ := archive.CreateHeader(&zip.FileHeader{Name: member[0], Method: zip.Store})
		_, _ = writer.Write([]byte(member[1]))
	}
	_ = archive.Close()
	return data.String()
}

// encodeFloatParquet returns a Parquet file with one float column and one row.
func (f *fixture) encodeFloatParquet(column string) string {
	var data bytes.Buffer
	rows := &batch.Batch{Fields: []schema.Field{{Name: column, Type: schema.Type{Kind: schema.Float}}}, Columns: []batch.Column{{Floats: []float64{2.5}}}, Rows: 1}
	encoder := parquet.Output.NewEncoder(format.EncoderOptions{})
	f.requireNoError(errors.Join(encoder.Begin(&data, rows.Fields), encoder.Append(rows), encoder.End()))
	return data.String()
}

// formatJSONObject returns an object with keyCount keys of at least keyLength bytes.
func formatJSONObject(keyCount, keyLength int) string {
	members := make([]string, keyCount)
	for i := range members {
		members[i] = fmt.Sprintf(`"k%0*d":1`, keyLength-1, i)
	}
	return "{" + strings.Join(members, ",") + "}"
}

// appendLines adds rows to file, and returns their text.
func (m *model) appendLines(file *sourceFile, mayStopEarly bool) string {
	var text strings.Builder
	columns := strings.Split(file.header, ",")
	file.rows = slices.Clone(file.rows)
	if file.unterminated {
		text.WriteString("34\n")
		file.rows[len(file.rows)-1] += "34"
	}
	for range 1 + m.random.IntN(6) {
		m.lastID++
		cells := append([]string{fmt.Sprint(m.lastID), fmt.Sprint("g", m.random.IntN(3))}, slices.Repeat([]string{"1.10"}, len(columns)-2)...)
		text.WriteString(strings.Join(cells, ",") + "\n")
		for i := range cells {
			cells[i] = columns[i] + "=" + cells[i]
		}
		file.rows = append(file.rows, strings.Join(cells, " "))
	}
	if file.unterminated = mayStopEarly && m.random.IntN(3) == 0; file.unterminated {
		return strings.TrimSuffix(text.String(), "\n")
	}
	return text.String()
}

// newContent returns new rows in the format of name's extension.
func (m *model) newContent(name, extraColumn string) sourceFile {
	const baseHeader = "id,group,value"
	file := sourceFile{header: strings.TrimSuffix(baseHeader+","+extraColumn, ",")}
	if path.Ext(name) == ".zip" { // Only the first member has extraColumn.
		first := file.header + "\n" + m.appendLines(&file, false)
		file.header = baseHeader
		file.data = encodeZip("1.csv", first, "2.csv", baseHeader+"\n"+m.appendLines(&file, false))
		return file
	}
	header := file.header
	if len(m.ingested) > 0 && m.random.IntN(4) == 0 {
		header = strings.Replace(header, "value", "VA LUE", 1)
	}
	file.data = header + "\n" + m.appendLines(&file, true)
	if path.Ext(name) == ".gz" {
		file.data = compressGzip(file.data)
	}
	return file
}

func (m *model) putFile(name string, file sourceFile) {
	m.files[name] = file
	m.writeFile(name, file.data)
}

func getExtensions(name string) string {
	_, extensions, _ := strings.Cut(name, ".")
	return "." + extensions
}

// changeSource makes one random change, and describes it.
func (m *model) changeSource() string {
	extraColumn := []string{"", "", "", fmt.Sprint("extra", m.lastID)}[m.random.IntN(4)]
	names := slices.Sorted(maps.Keys(m.files))
	kind := m.random.IntN(14)
	if len(names) == 0 || kind < 4 {
		name := fmt.Sprintf("d%d/f%d%s", m.random.IntN(2), m.lastID, []string{".csv", ".csv", ".csv.gz", ".csv.gz", ".zip"}[m.random.IntN(5)])
		m.putFile(name, m.newContent(name, extraColumn))
		return "add " + name
	}
	name := names[m.random.IntN(len(names))]
	file := m.files[name]
	switch {
	case kind < 9 && kind > 4 && path.Ext(name) != ".zip":
		added := m.appendLines(&file, true)
		if path.Ext(name) == ".gz" {
			added = compressGzip(added)
		}
		file.data += added
		m.putFile(name, file)
		return "grow " + name
	case kind == 9 || kind == 10:
		m.putFile(name, m.newContent(name, extraColumn))
		return "rewrite " + name
	case kind > 11:
		target := fmt.Sprintf("d%d/moved%d%s", m.random.IntN(2), m.random.Uint32(), getExtensions(name))
		m.requireNoError(os.MkdirAll(path.Dir(m.getPath(target)), 0o777))
		m.requireNoError(os.Rename(m.getPath(name), m.getPath(target)))
		m.files[target] = file
		delete(m.files, name)
		if ingested := m.ingested[name]; ingested != nil {
			m.ingested[target] = ingested
			delete(m.ingested, name)
		}
		return "move " + name + " to " + target
	case kind == 11:
		delete(m.files, name)
		m.requireNoError(os.Remove(m.getPath(name)))
		return "delete " + name
	}
	m.putFile(name, file)
	return "touch " + name
}

// addBadFiles adds files that never commit, and a valid one that is packed after them.
func (m *model) addBadFiles() (names []string) {
	column := fmt.Sprint("price", m.lastID)
	contents := map[string]string{
		"a.json": "[" + formatJSONObject(format.MaxColumns-len(m.loadState().Columns), 1) + ",{",
		"a.csv":  "id,group,value\n0,g1,kept\n1\n2\n",
	}
	// It is held because it shares no column with the table, unless a rebuild sees the valid file first.
	if m.cfg.OnChange != config.Rebuild {
		contents["a.parquet"] = m.encodeFloatParquet(column)
	}
	for suffix, content := range contents {
		names = append(names, "d0/"+column+suffix)
		m.writeFile("d0/"+column+suffix, content)
	}
	valid := "d0/" + column + "b.csv"
	m.putFile(valid, m.newContent(valid, column))
	return names
}
