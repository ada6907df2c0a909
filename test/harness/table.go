package harness

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/twmb/avro/ocf"
)

// Row is a row's cells as text, by column. Nulls are left out, except from CSV.
type Row map[string]string

var readersByExtension = map[string]func([]byte) ([]Row, error){
	".parquet": readParquet, ".csv": readCSV, ".json": readJSON, ".jsonl": readJSONLines, ".avro": readAvro,
}

// ListParts returns the sorted paths that a glob such as **/*.parquet matches in
// a table. For a Delta table it reads them from the log.
func ListParts(table fs.FS) ([]string, error) {
	if _, err := fs.Stat(table, deltaLogDir); err == nil {
		return listDeltaParts(table)
	}
	var parts []string
	err := fs.WalkDir(table, ".", func(name string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil // A writer removed it during the walk.
		}
		if err == nil && !entry.IsDir() && readersByExtension[path.Ext(name)] != nil {
			parts = append(parts, name)
		}
		return err
	})
	return parts, err
}

const deltaLogDir = "_delta_log"

func listDeltaParts(table fs.FS) ([]string, error) {
	commits, err := fs.Glob(table, deltaLogDir+"/*.json")
	if err != nil {
		return nil, err
	}
	var parts []string
	for _, commit := range commits {
		text, err := fs.ReadFile(table, commit)
		if err != nil {
			return nil, err
		}
		for line := range bytes.Lines(text) {
			var action struct{ Add, Remove struct{ Path string } }
			if err := json.Unmarshal(line, &action); err != nil {
				return nil, fmt.Errorf("%s: %w", commit, err)
			}
			part, err := url.PathUnescape(action.Add.Path + action.Remove.Path)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", commit, err)
			}
			if parts = slices.DeleteFunc(parts, func(other string) bool { return other == part }); action.Add.Path != "" {
				parts = append(parts, part)
			}
		}
	}
	slices.Sort(parts)
	return parts, nil
}

// ReadTable reads all parts of a table, such as os.DirFS(output).
func ReadTable(table fs.FS) ([]Row, error) {
	parts, err := ListParts(table)
	if err != nil {
		return nil, err
	}
	var all []Row
	for _, part := range parts {
		rows, err := ReadPart(table, part)
		if err != nil {
			return nil, err
		}
		all = append(all, rows...)
	}
	return all, nil
}

// ReadPart reads one part, and adds the partition columns encoded in its path.
func ReadPart(table fs.FS, name string) ([]Row, error) {
	data, err := fs.ReadFile(table, name)
	if err != nil {
		return nil, err
	}
	rows, err := readersByExtension[path.Ext(name)](data)
	if err != nil {
		return nil, fmt.Errorf("part %s is corrupt: %w", name, err)
	}
	for dir := range strings.SplitSeq(path.Dir(name), "/") {
		if column, escaped, partition := strings.Cut(dir, "="); partition {
			value, err := url.PathUnescape(escaped)
			if err != nil {
				return nil, err
			}
			for _, row := range rows {
				row[column] = value
			}
		}
	}
	return rows, nil
}

func readParquet(data []byte) ([]Row, error) {
	file, err := parquet.OpenFile(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	reader := parquet.NewReader(file)
	columns := file.Schema().Columns()
	defer reader.Close()
	var rows []Row
	for buffer := make([]parquet.Row, 256); err == nil; {
		var count int
		count, err = reader.ReadRows(buffer)
		for _, values := range buffer[:count] {
			row := Row{}
			for _, value := range values {
				if !value.IsNull() {
					row[columns[value.Column()][0]] = value.String()
				}
			}
			rows = append(rows, row)
		}
	}
	return rows, ignoreEOF(err)
}

func readCSV(data []byte) ([]Row, error) {
	if !bytes.HasSuffix(data, []byte("\n")) {
		return nil, io.ErrUnexpectedEOF
	}
	records, err := csv.NewReader(bytes.NewReader(data)).ReadAll()
	if err != nil {
		return nil, err
	}
	var rows []Row
	for _, record := range records[1:] {
		row := Row{}
		for i, cell := range record {
			row[records[0][i]] = cell
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func readJSON(data []byte) ([]Row, error) {
	var records []map[string]any
	err := json.Unmarshal(data, &records)
	rows := make([]Row, len(records))
	for i, record := range records {
		rows[i] = recordToRow(record)
	}
	return rows, err
}

func readJSONLines(data []byte) ([]Row, error) {
	return decodeAll(json.NewDecoder(bytes.NewReader(data)).Decode)
}

func readAvro(data []byte) ([]Row, error) {
	reader, err := ocf.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	return decodeAll(reader.Decode)
}

func decodeAll(decode func(any) error) ([]Row, error) {
	var rows []Row
	for {
		var record map[string]any
		if err := decode(&record); err != nil {
			return rows, ignoreEOF(err)
		}
		rows = append(rows, recordToRow(record))
	}
}

func recordToRow(record map[string]any) Row {
	row := Row{}
	for column, value := range record {
		if value != nil {
			row[column] = fmt.Sprint(value)
		}
	}
	return row
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
