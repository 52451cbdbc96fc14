"""Languages by their ISO 639 codes and English names, and as T5's task prefix names them."""

import re
from collections.abc import Sequence

# Each language's ISO 639-1 code, the three-letter codes that models use for it, and its name.
_TABLE = """
aa aar Afar, ab abk Abkhazian, ae ave Avestan, af afr Afrikaans, ak aka Akan, am amh Amharic,
an arg Aragonese, ar ara arb Arabic, as asm Assamese, av ava Avaric, ay aym ayr Aymara,
az aze azj Azerbaijani, ba bak Bashkir, be bel Belarusian, bg bul Bulgarian, bi bis Bislama,
bm bam Bambara, bn ben Bangla, bo bod tib Tibetan, br bre Breton, bs bos Bosnian, ca cat Catalan,
ce che Chechen, ch cha Chamorro, co cos Corsican, cr cre Cree, cs ces cze Czech,
cu chu Church Slavic, cv chv Chuvash, cy cym wel Welsh, da dan Danish, de deu ger German,
dv div Divehi, dz dzo Dzongkha, ee ewe Ewe, el ell gre Greek, en eng English, eo epo Esperanto,
es spa Spanish, et est ekk Estonian, eu eus baq Basque, fa fas per pes Persian, ff ful fuc Fula,
fi fin Finnish, fj fij Fijian, fo fao Faroese, fr fra fre French, fy fry Western Frisian,
ga gle Irish, gd gla Scottish Gaelic, gl glg Galician, gn grn gug Guarani, gu guj Gujarati,
gv glv Manx, ha hau Hausa, he heb Hebrew, hi hin Hindi, ho hmo Hiri Motu, hr hrv Croatian,
ht hat Haitian Creole, hu hun Hungarian, hy hye arm Armenian, hz her Herero, ia ina Interlingua,
id ind Indonesian, ie ile Interlingue, ig ibo Igbo, ii iii Sichuan Yi, ik ipk Inupiaq, io ido Ido,
is isl ice Icelandic, it ita Italian, iu iku Inuktitut, ja jpn Japanese, jv jav Javanese,
ka kat geo Georgian, kg kon Kongo, ki kik Kikuyu, kj kua Kuanyama, kk kaz Kazakh,
kl kal Kalaallisut, km khm Khmer, kn kan Kannada, ko kor Korean, kr kau knc Kanuri, ks kas Kashmiri,
ku kur kmr Kurdish, kv kom Komi, kw cor Cornish, ky kir Kyrgyz, la lat Latin, lb ltz Luxembourgish,
lg lug Ganda, li lim Limburgish, ln lin Lingala, lo lao Lao, lt lit Lithuanian, lu lub Luba-Katanga,
lv lav lvs Latvian, mg mlg plt Malagasy, mh mah Marshallese, mi mri mao Māori,
mk mkd mac Macedonian, ml mal Malayalam, mn mon khk Mongolian, mr mar Marathi, ms msa may zsm Malay,
mt mlt Maltese, my mya bur Burmese, na nau Nauru, nb nob Norwegian Bokmål, nd nde North Ndebele,
ne nep npi Nepali, ng ndo Ndonga, nl nld dut Dutch, nn nno Norwegian Nynorsk, no nor Norwegian,
nr nbl South Ndebele, nv nav Navajo, ny nya Nyanja, oc oci Occitan, oj oji Ojibwa, om orm gaz Oromo,
or ori ory Odia, os oss Ossetic, pa pan Punjabi, pi pli Pali, pl pol Polish, ps pus Pashto,
pt por Portuguese, qu que Quechua, rm roh Romansh, rn run Rundi, ro ron rum Romanian,
ru rus Russian, rw kin Kinyarwanda, sa san Sanskrit, sc srd Sardinian, sd snd Sindhi,
se sme Northern Sami, sg sag Sango, sh hbs Serbo-Croatian, si sin Sinhala, sk slk slo Slovak,
sl slv Slovenian, sm smo Samoan, sn sna Shona, so som Somali, sq sqi alb als Albanian,
sr srp Serbian, ss ssw Swati, st sot Southern Sotho, su sun Sundanese, sv swe Swedish,
sw swa swh Swahili, ta tam Tamil, te tel Telugu, tg tgk Tajik, th tha Thai, ti tir Tigrinya,
tk tuk Turkmen, tl tgl Tagalog, tn tsn Tswana, to ton Tongan, tr tur Turkish, ts tso Tsonga,
tt tat Tatar, tw twi Twi, ty tah Tahitian, ug uig Uyghur, uk ukr Ukrainian, ur urd Urdu,
uz uzb uzn Uzbek, ve ven Venda, vi vie Vietnamese, vo vol Volapük, wa wln Walloon, wo wol Wolof,
xh xho Xhosa, yi yid ydd Yiddish, yo yor Yoruba, za zha Zhuang, zh zho chi cmn Chinese, zu zul Zulu
"""
# The groups of languages after which Opus-MT names models: ISO 639-5 codes, and its own names.
_GROUPS = """
aav afa alv art bat bnt cau ccs cel cpf cpp cus dra euq fiu gem gmq gmw grk iir inc ine itc map mkh
mul nic phi poz pqe pqw roa sal sem sit sla tai taw trk tut urj zle zls zlw
CELTIC NORTH_EU NORWAY ROMANCE SAMI SCANDINAVIA
"""
_ROWS = re.findall(r"([a-z]{2}) ((?:[a-z]{3} )+)([^,\n]+)", _TABLE)
_NAMES = {code: name for code, _, name in _ROWS}
_BY_NAME = {name.lower(): code for code, name in _NAMES.items()}
_BY_CODE = {x: code for code, longer, _ in _ROWS for x in (code, *longer.split())}
_PREFIX = re.compile(r"translate (?:from )?(?:([^:]*?) )??(?:in)?to ([^:]*[^:\s])", re.IGNORECASE)

Pair = tuple[str, str]  # a source language and a target language


def iso_code(language: str) -> str | None:
    """Returns the ISO 639-1 code of a bare code or an English name, such as `deu` or `German`."""
    key = language.strip().lower()
    return _BY_CODE.get(key) or _BY_NAME.get(key)


def base_code(language: str) -> str:
    """Returns a language's code without any script or region, so `deu_Latn` gives `de`. It is the
    ISO 639-1 code, unless the language has none."""
    base = re.split("[-_]", language.strip())[0].lower()
    return iso_code(language) or iso_code(base) or base


def is_group(code: str) -> bool:
    return code in _GROUPS.split()


def english_name(code: str) -> str:
    return _NAMES.get(code, code)


def describe_pairs(pairs: Sequence[Pair]) -> str:
    return ", ".join(
        f"{english_name(source)} to {english_name(target)}" for source, target in pairs
    )


def translation_prefix(source: str, target: str) -> str:
    """Returns T5's task prefix for two ISO 639-1 codes."""
    return f"translate {english_name(source)} to {english_name(target)}:"


def pair_in_prefix(prefix: str) -> tuple[str | None, str | None] | None:
    """Returns the codes of the languages that a task prefix names, or None if it asks for no
    translation. A code is None for a word that is no language's name. T5 reads only names."""
    if not (match := _PREFIX.match(" ".join(prefix.split()))):
        return None
    source, target = match[1] or "English", match[2]
    return _BY_NAME.get(source.lower()), _BY_NAME.get(target.lower())
