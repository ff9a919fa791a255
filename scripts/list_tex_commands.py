"""Write genera_numeri/audit/tex/commands.tsv from one or more TeX Live trees.

    python scripts/list_tex_commands.py "$(kpsewhich -var-value TEXMFDIST)"

It needs the collections latex, latexrecommended, latexextra, pictures, mathscience, publishers,
bibtexextra, plaingeneric and fontsrecommended. A file's commands are all those that its code
mentions, since many are defined only inside an environment or through another macro. Listing a
few too many is harmless: the list only tells LaTeX's names from an author's.
"""

import re
import string
import sys
from pathlib import Path

TARGET = Path(__file__).resolve().parent.parent / "genera_numeri/audit/tex/commands.tsv"

CLASSES = """article report book letter proc minimal amsart amsbook extarticle scrartcl scrreprt
scrbook memoir beamer standalone subfiles acmart IEEEtran llncs elsarticle revtex4-2 jmlr"""
PACKAGES = """abstract accents acronym adjustbox ae afterpage algorithm algorithm2e algorithmic
algorithmicx algpseudocode alltt amsbsy amsfonts amsmath amsopn amssymb amstext amsthm appendix
array arydshln authblk avant babel balance biblatex bigstrut blindtext bm bookmark booktabs braket
breakurl calc cancel caption changepage charter chngcntr cite cleveref cmap collcell color colortbl
comment courier csquotes csvsimple cuted datetime dblfloatfix dcolumn diagbox doi enumerate enumitem
environ epigraph epsfig epstopdf eso-pic etoolbox eucal eurosym fancybox fancyhdr fancyvrb fix-cm
float floatrow flushend fontenc fontspec footmisc footnote forest forloop fp framed fullpage fvextra
gensymb geometry glossaries graphics graphicx helvet hhline hypcap hyperref hyphenat ifpdf iftex
ifthen ifxetex import indentfirst inputenc kvoptions lastpage latexsym lineno lipsum listings
longtable lscape makecell makeidx marginnote marvosym mathpazo mathptmx mathrsfs mathtools mdframed
microtype minted multicol multirow nameref natbib needspace newfloat newunicodechar nicefrac
nicematrix numprint orcidlink overpic palatino paralist parskip pdflscape pdfpages pgf pgffor
pgfplots pgfplotstable physics pifont placeins pxfonts ragged2e relsize rotating sectsty setspace
sidecap siunitx soul stfloats stmaryrd subcaption subfig subfigure subfiles standalone tablefootnote
tabto tabu tabularray tabularx tabulary tcolorbox textcase textcomp thm-restate thmtools
threeparttable tikz tikz-cd times titlesec titletoc titling tocloft todonotes txfonts ulem
underscore units upgreek upquote url varioref varwidth verbatim wasysym wrapfig xcolor xfp xfrac
xkeyval xparse xspace xstring xurl"""
INPUTS = "glyphtounicode.tex epsf.tex"

# Files that are loaded under a computed name, by the pattern of their own.
PARTS = {
    "latex.ltx": r"(fontmath|fonttext)\.ltx|(ot1|t1|ts1|oms|oml|tu)enc\.def|size1\d\.clo",
    "babel.sty": r"english\.ldf|txtbabel\.def|babel\.def",
    "biblatex.sty": r"biblatex\.def|blx-(natbib|compat)\.def|(standard|numeric)\.[bc]bx",
    "hyperref.sty": r"hpdftex\.def|nameref\.sty",
    "listings.sty": r"lstmisc\.sty",
    "tcolorbox.sty": r"tcb\w+\.code\.tex",
    "tikz.sty": r"tikzlibrary(calc|matrix|graphs|math|trees|spy|chains|positioning)\.code\.tex",
    "pgfplots.sty": r"tikzlibrarypgfplots\.(groupplots|fillbetween|statistics)\.code\.tex",
}
# Families too large to spell out.
PREFIXES = ("pgf", "tikz", "tcb", "forest", "gls", "Gls", "pdf", "KOMA", "XeTeX", "luatex")
ICONS = " ".join(f"fa{letter}*" for letter in string.ascii_uppercase)
# What the engines define, what is built from pieces, and font packages that are too big to fetch.
EXTRA = {
    "latex.ltx": """pdf* XeTeX* IfPackage* IfClass* thepage thepart thesection thesubsection
    thesubsubsection theparagraph thesubparagraph thefigure thetable theequation thefootnote
    theenumi theenumii textcompwordmark DocumentMetadata MakeLowercase MakeUppercase
    MakeTitlecase ifPDFTeX ifXeTeX ifLuaTeX""",
    "babel.sty": "og fg glqq grqq glq grq flqq frqq up ier iere ieme ap ped unit",
    "graphics.sty": "epstopdfsetup epstopdfDeclareGraphicsRule",
    "bbm.sty": "mathbbm mathbbmss mathbbmtt",
    "bbding.sty": "Checkmark CheckmarkBold XSolid XSolidBold XSolidBrush Envelope FiveStar",
    "dsfont.sty": "mathds",
    "fontawesome.sty": ICONS,
    "fontawesome5.sty": ICONS,
    "inconsolata.sty": "",
    "libertine.sty": "libertine* biolinum*",
    "lmodern.sty": "",
    "newtxtext.sty": "",
}

COMMENT = re.compile(r"(?<!\\)%.*")
NAME = re.compile(r"\\([A-Za-z]+)(?![A-Za-z@_:])|\\[A-Za-z@_:]+|\\.")
PRIMITIVE = re.compile(r"\\__kernel_primitive:NN\s*\\([A-Za-z]+)\s")
NAMED = re.compile(
    r"\\(?:@namedef|csdef|SetKw[A-Za-z]*|(?:re)?newenvironment|alg[a-z]+(?:\{\w*\})?(?:\[\w*\])?)"
    r"\*?\{([A-Za-z]+)\}(?:\{([A-Za-z]+)\})?"
)
SWITCH = re.compile(r"\\newif\s*\\if([A-Za-z]+)\b(?!@)")
COUNTER = re.compile(r"\\(?:newcounter|@definecounter)\s*\{([A-Za-z]+)\}")
LOAD = re.compile(
    r"\\(RequirePackage|usepackage|LoadClass)(?:WithOptions)?\s*(?:\[[^\]]*\])?\s*\{([-\w,.\s]+)\}"
)
INPUT = re.compile(r"\\(?:input|InputIfFileExists|file_input:n|pgfplots@input)\s*\{?\s*([-\w.]+)")


def scan(name, index, seen):
    """The commands of a file and of its inputs, and the classes and packages that they load."""
    if name in seen or name not in index:
        return set(), set()
    seen.add(name)
    code = COMMENT.sub("", index[name].read_text("latin-1"))
    commands = set(NAME.findall(code)) | {n for pair in NAMED.findall(code) for n in pair}
    commands |= {n + end for n in SWITCH.findall(code) for end in ("true", "false")}
    commands |= {"the" + n for n in COUNTER.findall(code)}
    loads = {
        each.strip() + (".cls" if how == "LoadClass" else ".sty")
        for how, names in LOAD.findall(code)
        for each in names.split(",")
    }
    inputs = [each if each in index else each + ".tex" for each in INPUT.findall(code)]
    if name in PARTS:
        inputs += [each for each in index if re.fullmatch(PARTS[name], each)]
    for each in inputs:
        more, further = scan(each, index, seen)
        commands |= more
        loads |= further
    return commands - {""}, loads & index.keys()


def shortened(commands):
    for prefix in PREFIXES:
        family = {name for name in commands if name.startswith(prefix)}
        if len(family) > 20:
            commands = commands - family | {prefix + "*"}
    return commands


def main(trees):
    paths = sorted(path for tree in trees for path in Path(tree, "tex").rglob("*.*"))
    index = {path.name: path for path in paths if "latex-dev" not in path.parts}
    wanted = [f"{n}.cls" for n in CLASSES.split()] + [f"{n}.sty" for n in PACKAGES.split()]
    wanted += INPUTS.split()
    if missing := [name for name in ("latex.ltx", *wanted) if name not in index]:
        sys.exit(f"These trees lack {', '.join(missing)}.")
    kernel = scan("latex.ltx", index, set())[0] | set(EXTRA["latex.ltx"].split())
    kernel |= set(PRIMITIVE.findall(index["expl3-code.tex"].read_text("latin-1")))
    rows = {"latex.ltx": (set(), shortened(kernel))}
    wanted += EXTRA
    while wanted:
        if (name := wanted.pop()) not in rows:
            commands, loads = scan(name, index, set())
            rows[name] = (loads, shortened(commands - kernel) | set(EXTRA.get(name, "").split()))
            wanted += loads
    lines = ["# Written by scripts/list_tex_commands.py: file, what it loads, its commands."]
    for name, (loads, commands) in sorted(rows.items()):
        lines.append(f"{name}\t{' '.join(sorted(loads))}\t{' '.join(sorted(commands))}")
    TARGET.write_text("\n".join(lines) + "\n", "utf-8")
    print(f"{len(rows)} files, {TARGET.stat().st_size:,} bytes")


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
